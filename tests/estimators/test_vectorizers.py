"""The vectorizers under scikit-learn's hooks, and in scripts that its pattern cuts up."""

import pickle

import numpy as np
import pytest
from sklearn.feature_extraction import text

from jaxdr import estimators

TEXTS = ["The cats saw a Cat.", "The dogs slept.", "A dog saw the other dogs."]
SCRIPTS = ["தமிழ் மொழி அழகு தமிழ்", "हिन्दी भाषा सुंदर भाषा"]


def stemming(base):
    class Stemming(base):
        def build_analyzer(self):
            analyze = super().build_analyzer()
            return lambda document: (word.rstrip("s") for word in analyze(document))

    return Stemming


def overriding(name, method):
    return lambda base: type("Own", (base,), {name: method})


def assert_same_counts(ours, peer, texts=TEXTS):
    np.testing.assert_array_equal(*(each.fit_transform(texts).toarray() for each in (ours, peer)))
    assert ours.vocabulary_ == peer.vocabulary_
    new = ["Cats and the dogs saw bb", ""]
    np.testing.assert_array_equal(*(each.transform(new).toarray() for each in (ours, peer)))


@pytest.mark.parametrize(
    "subclass",
    [
        stemming,
        overriding("build_tokenizer", lambda self: str.split),
        overriding("build_preprocessor", lambda self: str.swapcase),
        overriding("get_stop_words", lambda self: {"the", "saw"}),
        overriding("decode", lambda self, document: document[::-1]),
        overriding("_word_ngrams", lambda self, tokens, stop_words=None: tokens[1:]),
    ],
)
def test_a_subclass_counts_as_it_does_in_scikit_learn(subclass):
    kinds = estimators.CountVectorizer, text.CountVectorizer
    assert_same_counts(*(subclass(each)(ngram_range=(1, 2)) for each in kinds))


def test_binary_counts_keep_the_words_of_the_most_documents():
    kinds = estimators.CountVectorizer, text.CountVectorizer
    pair = [each(binary=True, max_features=1) for each in kinds]
    assert_same_counts(*pair, ["aa aa aa aa bb", "bb cc", "bb"])
    assert pair[0].model_.vocabulary == ("bb",)


def test_every_way_of_counting_keeps_whole_words():
    first = estimators.CountVectorizer()
    counts = first.fit_transform(SCRIPTS).toarray()
    assert set(first.vocabulary_) == set(" ".join(SCRIPTS).split())
    assert first.build_analyzer()(SCRIPTS[0]) == SCRIPTS[0].split()
    assert first.build_tokenizer()(SCRIPTS[1]) == SCRIPTS[1].split()
    given = estimators.CountVectorizer(vocabulary=first.vocabulary_)
    np.testing.assert_array_equal(given.transform(SCRIPTS).toarray(), counts)
    own = estimators.CountVectorizer(preprocessor=str.lower), stemming(type(first))()
    for other in given, *own:
        np.testing.assert_array_equal(other.fit_transform(SCRIPTS).toarray(), counts)
    copy = pickle.loads(pickle.dumps(own[0]))
    np.testing.assert_array_equal(copy.transform(SCRIPTS).toarray(), counts)


def test_another_spelling_counts_as_the_fitted_word():
    first = estimators.CountVectorizer().fit(["Straße Straße STRASSE"])
    assert first.build_analyzer()("STRASSE") == ["straße"]
    for each in first, estimators.CountVectorizer(vocabulary=first.vocabulary_):
        assert each.transform(["strasse Straße"]).toarray().tolist() == [[2]]


def test_a_pickle_of_fragments_goes_on_counting_them():
    peer = text.CountVectorizer(preprocessor=str.lower).fit(SCRIPTS)
    earlier = estimators.CountVectorizer()
    earlier.__setstate__(dict(vars(peer)))  # the state that 0.3.0 saved for these arguments
    np.testing.assert_array_equal(*(each.transform(SCRIPTS).toarray() for each in (earlier, peer)))


def test_counts_follow_an_edited_vocabulary():
    pair = estimators.CountVectorizer().fit(TEXTS), text.CountVectorizer().fit(TEXTS)
    for each in pair:
        each.vocabulary_["bird"] = each.vocabulary_.pop("cat")
        each.vocabulary_["fish"] = len(each.vocabulary_)
    np.testing.assert_array_equal(*(each.transform(["fish bird cat"]).toarray() for each in pair))
    del pair[0].vocabulary_["bird"]
    with pytest.raises(ValueError, match="vocabulary_"):
        pair[0].transform(["fish"])
