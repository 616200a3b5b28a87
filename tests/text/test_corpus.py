import unicodedata

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer

from jaxdr.text import corpus


def random_texts(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice(list("abCDé_1ř"), rng.integers(1, 5))) for _ in range(80)]
    gaps = [" ", ", ", "\n", "'", "-", "\u00a0"]
    draws = [rng.zipf(1.3, rng.integers(0, 40)) % 80 for _ in range(30)]
    return ["".join(words[i] + rng.choice(gaps) for i in draw) for draw in draws]


def dense(counts):
    return counts.to_scipy().toarray()


@pytest.mark.parametrize(
    "settings",
    [{}, {"min_df": 3}, {"min_df": 0.1, "max_df": 0.5}, {"max_df": 4}, {"lowercase": False}],
)
def test_counts_equal_scikit_learns(settings):
    for seed in range(5):
        texts, new = random_texts(seed), random_texts(seed)[::2] + random_texts(seed + 1)
        peer, model = CountVectorizer(**settings), corpus.fit(iter(texts), **settings)
        assert_array_equal(dense(model.counts), peer.fit_transform(texts).toarray())
        assert model.vocabulary == tuple(peer.get_feature_names_out())
        assert_array_equal(dense(corpus.transform(model, new)), peer.transform(new).toarray())


def test_max_features_keeps_the_most_frequent_and_breaks_ties_in_sorted_order():
    assert corpus.fit(["dd dd dd cc bb", "aa cc bb"], max_features=2).vocabulary == ("bb", "dd")


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_composed_and_decomposed_text_give_the_same_words(form):
    text = unicodedata.normalize(form, "Příliš žluťoučký KŮŇ. Größe, über Äpfel! हिन्दी")
    stop_words = [unicodedata.normalize("NFD", "Über")]
    expected = {"příliš", "žluťoučký", "kůň", "größe", "äpfel", "हिन्दी"}
    assert set(corpus.fit([text], stop_words=stop_words).vocabulary) == expected
    assert corpus.fit([[unicodedata.normalize(form, "kůň")]]).vocabulary == ("kůň",)


def test_every_kind_of_collection_gives_the_same_counts():
    texts, tokens = ["aa bb aa", "", "cc"], [["aa", "bb", "aa"], [], ["cc"]]
    kinds = [tuple(texts), np.array(texts), pd.Series(texts, index=[5, 3, 1]), pl.Series(texts)]
    for kind in [*kinds, tokens, pl.Series(tokens), (iter(each) for each in tokens)]:
        assert_array_equal(dense(corpus.fit(kind).counts), [[2, 1, 0], [0, 0, 0], [0, 0, 1]])


def test_a_tokenizer_and_stop_words_also_serve_new_documents():
    model = corpus.fit(["C++;the;R", "r;new york"], tokenizer=split, stop_words="english")
    assert model.vocabulary == ("c++", "new york", "r")
    counts = corpus.transform(model, ["R;r;the;unseen", "unseen", ""])
    assert_array_equal(dense(counts), [[0, 0, 2], [0, 0, 0], [0, 0, 0]])
    assert corpus.transform(model, []).shape == (0, 3)


def split(text):
    return text.split(";")


@pytest.mark.parametrize(
    ("texts", "settings", "message"),
    [
        ("one text", {}, "one string"),
        (["fine", None], {}, r"texts\[1\].*None.*missing"),
        (pd.Series(["fine", None], dtype="string"), {}, r"texts\[1\].*missing"),
        ([b"bytes"], {}, "Decode"),
        ([["fine", 3]], {}, r"texts\[0\].*holds 3"),
        (pd.DataFrame({"text": ["fine"]}), {}, "one column"),
        ({"name": "fine"}, {}, "values"),
        ([], {}, "no documents"),
        (["", "a !"], {}, "vocabulary is empty.*no words"),
        (["the of"], {"stop_words": "english"}, "vocabulary is empty.*stop words"),
        (["aa", "bb"], {"min_df": 2}, "vocabulary is empty.*min_df"),
        (["aa"], {"max_df": 1.5}, "max_df"),
        (["aa"], {"stop_words": "german"}, "stop_words.*english"),
        (["aa"], {"tokenizer": str.strip}, "tokenizer's result"),
    ],
)
def test_bad_input_names_its_cause(texts, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        corpus.fit(texts, **settings)


def test_a_trace_is_refused():
    with pytest.raises(TypeError, match="outside jit"):
        jax.eval_shape(corpus.fit, np.ones(3))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645", None),
        ("\u0dc1\u0dca\u200d\u0dbb\u0dd3", None),
        ("我 喜欢 猫", None),
        ("col·legi м'ясо צה\"ל", None),
        ("Donau\u00addampfer", "donaudampfer"),
        ("ﬁne ＦＩＮＥ fine", "fine"),
        ("Straße STRASSE straße", "straße"),
        ("λογος ΛΟΓΟΣ", "λογος"),
        ("İzmir izmir", "izmir"),
        ("Brand™ a é 👩\u200d🔬 ❤\ufe0f", "brand"),
    ],
)
def test_words_are_those_that_a_reader_sees(text, words):
    model = corpus.fit([text])
    assert model.vocabulary == tuple(sorted((words or text).split()))
    assert (corpus.transform(model, [text]).to_scipy() != model.counts.to_scipy()).nnz == 0


def test_turkish_has_two_letters_i():
    assert corpus.fit(["ISPARTA ısparta İL"], language="tr").vocabulary == ("il", "ısparta")


def test_stop_words_pass_through_the_same_steps():
    assert corpus.fit(["we don't sail"], stop_words=["We", "don't"]).vocabulary == ("sail",)
    assert corpus.fit(["DASS sie"], stop_words=["daß"]).vocabulary == ("sie",)
    assert corpus.fit([["don", "don't"]], stop_words=["don't"]).vocabulary == ("don",)
    assert (
        corpus.fit(["the sea"], stop_words=corpus.ENGLISH_STOP_WORDS - {"the"}).vocabulary[1]
        == "the"
    )


@pytest.mark.parametrize("sizes", [(1, 2), (2, 3)])
def test_ngrams_are_scikit_learns(sizes):
    texts, settings = (
        ["The cat saw the other cat.", "", "Dogs saw cats, dogs!"],
        {"stop_words": ["the"], "ngram_range": sizes},
    )
    model, peer = corpus.fit(texts, **settings), CountVectorizer(**settings).fit(texts)
    assert model.vocabulary == tuple(peer.get_feature_names_out())
    for counts in (model.counts, corpus.transform(model, texts)):
        np.testing.assert_array_equal(counts.to_scipy().toarray(), peer.transform(texts).toarray())
