import json
from dataclasses import replace

import jax
import numpy as np
import optax
import pytest
import scipy.sparse

import jaxdr
from jaxdr import compare, corpus, dbscan, kmeans, lasso, lda, pca, standardize, tsne
from jaxdr._core.values.records import SAVED
from tests.method import exhaustive, table
from tests.oracles import chebyshev, rows_for
from tests.saved.write import FOLDERS
from tests.text.cases import counts

X = rows_for("euclidean", 90)


@pytest.fixture
def saved(tmp_path):
    jaxdr.save(tmp_path / "model", standardize.fit(X))
    return tmp_path / "model"


def rewrite_header(path, change):
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header)
    with open(path, "wb") as file:
        np.savez(file, **{**arrays, "header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_a_run_resumes_where_it_was_saved(tmp_path):
    problem = tsne.prepare(X, perplexity=5.0, optimizer=optax.adam(0.1))
    state = tsne.step(problem, tsne.init(problem))
    jaxdr.save(tmp_path / "state.npz", state)
    resumed = tsne.step(problem, jaxdr.load(tmp_path / "state.npz"))
    np.testing.assert_array_equal(resumed.params, tsne.step(problem, state).params)


def test_a_state_of_another_optimizer_is_refused():
    state = tsne.init(tsne.prepare(X, perplexity=5.0, optimizer=optax.adamax(0.1)))
    with pytest.raises(ValueError, match="another optimizer"):
        tsne.step(tsne.prepare(X, perplexity=5.0), state)


def test_an_optimizers_state_is_matched_by_name_not_by_order():
    problem = tsne.prepare(X, perplexity=5.0)
    state = tsne.step(problem, tsne.init(problem))
    old = state.opt_state
    turned = replace(state, opt_state=replace(old, leaves=old.leaves[::-1], names=old.names[::-1]))
    np.testing.assert_array_equal(
        tsne.step(problem, turned).params, tsne.step(problem, state).params
    )


def test_every_record_with_a_saved_name_is_in_a_file_of_the_newest_format():
    """So a field cannot be renamed without a file failing to open."""
    headers = [np.load(path).get("header") for path in FOLDERS[-1].iterdir()]
    text = b"".join(header.tobytes() for header in headers if header is not None).decode()
    own = [name for name in SAVED if not name.startswith("user.")]
    assert [name for name in own if f'"record": "{name}"' not in text] == []


def test_a_corpus_keeps_its_words(tmp_path):
    jaxdr.save(
        tmp_path / "words", corpus.fit(["žluťoučký kůň", "Straße \x00x"], tokenizer=str.split)
    )
    words = jaxdr.load(tmp_path / "words", tokenizer=str.split)
    assert words.vocabulary == ("\x00x", "kůň", "straße", "žluťoučký")
    assert corpus.transform(words, ["kůň kůň"]).todense().tolist() == [[0, 2, 0, 0]]


def test_a_custom_metric_is_handed_in_again_and_gets_its_arguments_back(tmp_path):
    def scaled(scale, a, b):
        return scale * chebyshev(a, b)

    model = dbscan.fit(X, 2.0, metric=jax.tree_util.Partial(scaled, 2.0))
    jaxdr.save(tmp_path / "model", model)
    with pytest.raises(ValueError, match="metric="):
        jaxdr.load(tmp_path / "model")
    loaded = jaxdr.load(tmp_path / "model", metric=scaled)
    np.testing.assert_array_equal(dbscan.predict(loaded, X), model.labels)


def test_a_truncated_or_damaged_file_says_so(saved):
    whole = saved.read_bytes()
    flipped = whole[:1500] + bytes([whole[1500] ^ 1]) + whole[1501:]
    for content in (b"", whole[:3], whole[:200], whole[:-1], flipped):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            jaxdr.load(saved)


def test_a_foreign_or_newer_file_says_so(saved, tmp_path):
    np.savez(tmp_path / "other.npz", x=X)
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for name in ("other.npz", "table.csv"):
        with pytest.raises(ValueError, match="not a jaxdr file"):
            jaxdr.load(tmp_path / name)
    rewrite_header(saved, lambda header: header.update(version=5))
    with pytest.raises(ValueError, match="newer"):
        jaxdr.load(saved)


def test_a_class_that_a_file_names_is_not_imported(saved):
    rewrite_header(
        saved, lambda header: header.update(tree={"record": "fractions.Fraction", "fields": {}})
    )
    with pytest.raises(ValueError, match="damaged"):
        jaxdr.load(saved)


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    def run_out_of_space(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", run_out_of_space)
    with pytest.raises(OSError, match="No space"):
        jaxdr.save(saved, standardize.fit(2 * X))
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_float64_is_loaded_whole(tmp_path):
    with jax.enable_x64():
        models = [standardize.fit(kind(X / 7.0, float)) for kind in (np.asarray, jax.numpy.asarray)]
    jaxdr.save(tmp_path / "models", models)
    for model, loaded in zip(models, jaxdr.load(tmp_path / "models"), strict=True):
        np.testing.assert_array_equal(np.asarray(loaded.data), np.asarray(model.data), strict=True)


def test_the_files_of_every_release_open_whole():
    paths = [path for folder in FOLDERS for path in folder.iterdir() if "results" not in path.name]
    assert len(paths) > 25
    for path in paths:
        leaves = jax.tree.leaves(jaxdr.load(path))
        plain = [
            jax.random.key_data(a) if "key" in str(getattr(a, "dtype", "")) else a for a in leaves
        ]
        with np.load(path) as file:
            written = {file[name].tobytes() for name in file if name != "header"}
        assert written <= {np.asarray(array).tobytes() for array in plain}, path


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_streams_words_and_classes_of_every_release_work(folder):
    def load(name):
        return jaxdr.load(folder / f"{name}.npz")

    (first,), (second,) = table(0), table(1)
    axes = pca.finish_stream(pca.update(load("pca-stream"), second))
    variances = np.linalg.eigvalsh(np.cov(np.r_[first, second].T))[::-1]
    np.testing.assert_allclose(axes.explained_variance, variances[:2], rtol=1e-4)
    groups = kmeans.finish_stream(kmeans.update(load("kmeans-stream"), second))
    assert groups.centers.shape == (3, 5)
    assert lda.update(load("lda-stream"), *counts(1))._n_documents == 120
    assert load("corpus").vocabulary == ("kůň", "straße", "žluťoučký")
    assert set(lasso.predict(load("lasso-classes"), first)) == {"oak", "elm", "ash"}


def test_a_whole_analysis_comes_back_as_it_was(tmp_path):
    report = compare.embeddings(*table(0), ["pca"], labels=["oak", "elm", "žluť"] * 20)
    arrays = [
        np.array([2**60 + 1]),
        np.array([0.1]),
        np.array(["a", None], object),
        np.array(["x"]),
    ]
    arrays += [np.array(["2020-01-01"], "M8[D]"), np.float64(0.1)]
    matrix = scipy.sparse.csr_array([[0, 0.1]])
    analysis = {
        "report": report,
        "by k": {2: standardize.fit(X), (1, "a"): None},
        "own": (arrays, matrix),
    }
    jaxdr.save(tmp_path / "all", analysis)
    loaded = jaxdr.load(tmp_path / "all")
    assert repr(loaded["report"]) == repr(report) and loaded["report"].labels[2] == "žluť"
    assert list(loaded["by k"]) == [2, (1, "a")]
    np.testing.assert_array_equal(loaded["by k"][2].data, analysis["by k"][2].data)
    for got, array in zip(loaded["own"][0], arrays, strict=True):
        assert (
            type(got) is type(array) and got.dtype == array.dtype and got.tolist() == array.tolist()
        )
    assert loaded["own"][1].toarray().tolist() == [[0, 0.1]]
    with pytest.raises(TypeError, match=r"model\['a'\]\[1\] is a set"):
        jaxdr.save(tmp_path / "all", {"a": [0, {1}]})


def test_two_functions_in_one_role_are_told_apart(tmp_path):
    functions = str.split, list
    jaxdr.save(tmp_path / "both", [corpus.fit(["a b"], tokenizer=each) for each in functions])
    with pytest.raises(ValueError, match=r"tokenizer_2 \(in model\[1\]\)"):
        jaxdr.load(tmp_path / "both", tokenizer=str.split)
    both = jaxdr.load(tmp_path / "both", tokenizer=str.split, tokenizer_2=list)
    assert [corpus.transform(each, ["ab"]).to_scipy().nnz for each in both] == [0, 2]


@pytest.mark.parametrize("stride", [13, *exhaustive(1)])
def test_a_flipped_bit_gives_the_one_error_or_changes_nothing(stride, tmp_path):
    jaxdr.save(path := tmp_path / "file", {"a": np.arange(40.0)})
    whole, n_refused = path.read_bytes(), 0
    for bit in range(0, 8 * len(whole), stride):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert jaxdr.load(path)["a"].tolist() == list(range(40))
        except ValueError as error:
            assert "truncated or damaged" in str(error)
            n_refused += 1
    assert n_refused > 4 * len(whole) / stride


def test_a_corpus_of_format_1_goes_on_cutting_words_as_it_learned_them():
    words = jaxdr.load(FOLDERS[0] / "corpus.npz")
    assert corpus.transform(words, ["kůň\u200cStraße"]).todense().tolist() == [[1, 1, 0]]
