"""The cache on disk is never wrong, and never in the way."""

import contextlib
import gc
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import jaxdr
from jaxdr import kmeans, lasso, pca, standardize, toolkit, tsne
from jaxdr._core.runtime import (
    cache_keys,
    disk,
    lapack,
    machine,
    platforms,
    prefetch,
    programs,
)
from tests.method import for_methods
from tests.oracles import compilations

X = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32)
STANDARD = (X - X.mean(axis=0)) / X.std(axis=0)
WEIGHTS = np.float32([1, 2, 3])
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs owners and modes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("JAXDR_CACHE")
    monkeypatch.setenv("JAXDR_CACHE_DIR", str(tmp_path / "cache"))
    programs._program.cache_clear()
    yield tmp_path / "cache"
    disk._MOVED_TO.clear()


def entries(folder):
    return sorted(path for path in folder.glob("*.jaxdr-program") if path.name[:6] != "after-")


def another_run(function):
    """The result, and how many programs it compiled, with none left in memory."""
    programs._program.cache_clear()
    prefetch._LOADING.clear()
    prefetch._ASKED[:] = "", ""
    with compilations() as events:
        return function(), len(events)


def n_compiled():
    data, count = another_run(lambda: standardize.fit(X).data)
    np.testing.assert_allclose(data, STANDARD, atol=1e-5)
    return count


@contextlib.contextmanager
def traces():
    names = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_trace_duration"):
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


def python(code, *arguments, cwd=Path(jaxdr.__file__).parents[1]):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def check_second_run(method):
    data = method.data(0)
    with traces() as names:
        first = another_run(lambda: method.fit(*data))[0]
    assert names
    with traces() as names:
        second, count = another_run(lambda: method.fit(*data))
    assert count == 0 and set(names) <= {"cholesky"}  # which sets LAPACK up
    jax.tree.map(np.testing.assert_array_equal, first, second)


@for_methods(lambda method: method.name in ("pca", "kmeans"))
def test_a_second_run_neither_traces_nor_compiles_and_gives_the_same_bits(method):
    check_second_run(method)


@pytest.mark.exhaustive
@for_methods(lambda method: method.name != "corpus")
def test_so_does_that_of_every_method(method):
    check_second_run(method)


def test_a_loaded_program_gives_the_same_types_so_that_nothing_compiles_anew():
    problem = kmeans.prepare(X, 2, init=X[:2])
    first, second = (another_run(lambda: kmeans.init(problem))[0] for _ in range(2))
    assert jax.typeof(first.params) == jax.typeof(second.params)


def test_a_trace_leaves_pythons_collector_as_it_was():
    with pytest.raises(ValueError, match="key"):
        kmeans.init(kmeans.prepare(X, 2))
    assert n_compiled() and gc.isenabled()


FIT = """
import jax, numpy as np, jaxdr
before, events = dict(jax.config.values), []
jax.monitoring.register_event_duration_secs_listener(lambda name, *_, **__: events.append(name))
model = jaxdr.pca.fit(np.arange(12).reshape(4, 3) ** 2, 1)
assert jax.config.values == before
print(sum("backend_compile" in name for name in events), model.explained_variance[0])
"""


def test_a_new_process_finds_its_programs_until_the_source_is_edited(tmp_path):
    """The fit calls LAPACK, which nothing else in that process has set up."""
    shutil.copytree(Path(jaxdr.__file__).parent, tmp_path / "jaxdr")
    runs = [python(FIT, cwd=tmp_path).split() for _ in range(2)]
    edited = tmp_path / "jaxdr/_core/ops/linalg/moments.py"
    edited.write_text(edited.read_text("utf-8").replace("(self.count - 1)", "self.count"), "utf-8")
    runs.append(python(FIT, cwd=tmp_path).split())
    variance = PCA(1).fit(np.arange(12).reshape(4, 3) ** 2).explained_variance_[0]
    np.testing.assert_allclose(
        np.float64(runs), [[2, variance], [0, variance], [2, 0.75 * variance]], 1e-5
    )


def test_a_patched_function_is_run_and_leaves_the_entry_as_it_was(monkeypatch):
    assert n_compiled() == 1
    with monkeypatch.context() as patch:
        patch.setattr("jaxdr._core.arrays.column_deviation", lambda x, *_: jnp.ones(x.shape[1]))
        data = another_run(lambda: standardize.fit(X).data)[0]
    np.testing.assert_allclose(data, X - X.mean(axis=0), atol=1e-5)
    assert n_compiled() == 0


CHANGES = {
    "jax": lambda patch: patch.setattr(jax, "__version__", "9.9"),
    "jaxlib": lambda patch: patch.setattr(
        cache_keys.jaxlib, "__version__", cache_keys.jaxlib.__version__ + "1"
    ),
    "optax": lambda patch: patch.setattr(optax, "__version__", "9.9"),
    "flags": lambda patch: patch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true"),
    "processor": lambda patch: patch.setattr(cache_keys, "processor", lambda: ["flags: sse2"]),
    "cores": lambda patch: patch.setattr(cache_keys, "n_visible_cores", lambda: 96),
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("change", CHANGES)
def test_another_version_or_machine_is_a_miss(change, monkeypatch):
    assert n_compiled() == 1
    with monkeypatch.context() as patch:
        CHANGES[change](patch)
        # A patch of jaxdr itself would be a miss for that reason alone.
        patch.setattr(cache_keys, "is_as_imported", lambda: True)
        assert [n_compiled(), n_compiled()] == [1, 0]
    assert n_compiled() == 0


@pytest.mark.parametrize(
    "setting",
    [
        jax.enable_x64,
        lambda: jax.threefry_partitionable(False),
        lambda: platforms.tuned_as(platforms.ACCELERATOR),
    ],
)
def test_other_settings_are_a_miss_in_memory_too(setting):
    assert n_compiled() == 1
    with setting(), compilations() as events:
        standardize.fit(X)
    assert len(events) == 1


def test_the_processor_is_told_by_its_instruction_sets_and_not_by_its_clock():
    if Path("/proc/cpuinfo").exists():
        assert any(line.startswith(("flags", "Features")) for line in cache_keys.processor())
    assert not any("MHz" in line.split(":")[0] for line in cache_keys.processor())


def distances_by(metric, expected):
    found, count = another_run(lambda: toolkit.pairwise(X, metric=metric))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    return count


def test_a_users_function_is_found_by_what_it_computes(monkeypatch):
    def times(factor):
        return lambda a, b: factor * abs(a - b).sum()

    def weighted():
        return lambda a, b: (WEIGHTS * abs(a - b)).sum()

    plain = cdist(X, X, "cityblock")
    assert distances_by(times(2.0), 2 * plain) > 0
    assert distances_by(times(2.0), 2 * plain) == 0
    assert distances_by(times(3.0), 3 * plain) > 0
    assert distances_by(lambda a, b: 3.0 * abs(a - b).max(), 3 * cdist(X, X, "chebyshev")) > 0
    distances_by(weighted(), cdist(X, X, "cityblock", w=[1, 2, 3]))
    monkeypatch.setitem(globals(), "WEIGHTS", np.float32([5, 0, 1]))
    assert distances_by(weighted(), cdist(X, X, "cityblock", w=[5, 0, 1])) == 0


@pytest.mark.exhaustive
def test_an_optimizer_is_found_by_what_it_computes():
    def moved(rate):
        optimizer = optax.sgd(lambda count: rate)
        given = {"perplexity": 5.0, "init": X[:, :2], "max_iter": 1, "optimizer": optimizer}
        return tsne.fit(X, **given).embedding - X[:, :2]

    first = another_run(lambda: moved(1.0))[0]
    assert another_run(lambda: moved(1.0))[1] == 0
    np.testing.assert_allclose(moved(2.0), 2 * first, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda metric: metric, jax.jit])
@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_no_entry_holds_an_array_that_a_function_closes_over(folder, wrap, kind):
    secret = kind(np.float32([1.2345678, 2.3456789, 3.4567891]))
    metric = wrap(lambda a, b: (secret * abs(a - b)).sum())
    distances_by(metric, cdist(X, X, "cityblock", w=np.asarray(secret)))
    held = b"".join(path.read_bytes() for path in entries(folder))
    assert not any(each.tobytes() in held for each in np.asarray(secret))
    assert bool(held) == (wrap is not jax.jit)


def test_no_entry_holds_rows_or_names(folder):
    frame = pd.DataFrame(X, columns=["salary of", "a patient", "in secret"])
    labels = np.where(X[:, 0] > 0, "infected", "recovered")

    def analyse():
        pca.transform(pca.fit(frame), frame)
        return lasso.predict(lasso.fit(frame, labels, 0.01, loss="logistic"), frame)

    first, (second, count) = analyse(), another_run(analyse)
    assert count == 0 and list(first) == list(second)
    held = b"".join(path.read_bytes() for path in entries(folder))
    words = [each.encode() for each in (*frame.columns, "infected", "recovered")]
    assert held and not any(each in held for each in (*words, X[0].tobytes(), X[:2, 0].tobytes()))


def test_a_function_with_a_callback_is_not_kept(folder):
    def metric(a, b):
        scalar = jax.ShapeDtypeStruct((), a.dtype)
        return jax.pure_callback(lambda d: abs(d).sum(-1), scalar, a - b, vmap_method="expand_dims")

    distances_by(metric, cdist(X, X, "cityblock"))
    assert entries(folder) == []


DAMAGE = {
    "emptied": lambda entry: b"",
    "truncated": lambda entry: entry[: len(entry) // 2],
    "altered": lambda entry: entry[:-99] + bytes([entry[-99] ^ 1]) + entry[-98:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_never_loaded_and_is_replaced(folder, damage):
    n_compiled()
    (path,) = entries(folder)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert disk.read_entry(folder, path.stem) is None
    assert [n_compiled(), n_compiled()] == [1, 0]


def test_an_entry_under_anothers_name_or_one_that_jax_refuses_is_replaced(folder):
    n_compiled()
    (path,) = entries(folder)
    shutil.copy(path, path.with_stem("other"))
    assert disk.read_entry(folder, "other") is None
    disk.write_entry(folder, path.stem, b"no program")
    assert [n_compiled(), n_compiled()] == [1, 0]


def test_a_reader_among_racing_writers_sees_only_whole_entries(folder, monkeypatch):
    monkeypatch.setattr(
        disk, "_checksum", lambda key, contents: bytes(32)
    )  # renaming alone does it
    versions = [bytes([each]) * 300_000 for each in range(3)]
    disk.write_entry(disk.cache_folder(), "key", versions[0])

    def write(contents):
        for _ in range(20):
            disk.write_entry(folder, "key", contents)

    writers = [threading.Thread(target=write, args=[each]) for each in versions]
    for each in writers:
        each.start()
    while any(each.is_alive() for each in writers):
        assert disk.read_entry(folder, "key") in versions
    assert len(entries(folder)) == 1


@pytest.mark.exhaustive
def test_processes_that_race_or_die_while_writing_leave_it_sound(folder):
    dying = "import os; os.replace = lambda *_: os._exit(0)\n" + FIT
    assert python(dying) == "" and [path.name[:5] for path in entries(folder)] == ["draft"]
    racers = [threading.Thread(target=python, args=[FIT]) for _ in range(3)]
    for each in racers:
        each.start()
    for each in racers:
        each.join()
    assert python(FIT).split()[0] == "0"


def test_a_folder_that_cannot_be_made_or_filled_only_costs_speed(tmp_path, folder, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", full)
        assert [n_compiled(), n_compiled(), entries(folder)] == [1, 1, []]
    (tmp_path / "file").touch()
    monkeypatch.setenv("JAXDR_CACHE_DIR", str(tmp_path / "file/cache"))
    assert [n_compiled(), n_compiled()] == [1, 1]


@posix_only
def test_without_a_home_nothing_is_written_elsewhere(tmp_path, monkeypatch):
    def unknown(_):
        raise KeyError

    for name in "JAXDR_CACHE_DIR", "HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", unknown)
    monkeypatch.chdir(tmp_path)
    assert n_compiled() == 1 and list(tmp_path.iterdir()) == []


@posix_only
@pytest.mark.parametrize("mode", [0o777, 0o770, 0o1777])
def test_what_others_can_write_to_is_not_read(folder, mode, caplog):
    n_compiled()
    folder.chmod(mode)
    assert n_compiled() == 1 and "others can write" in caplog.text
    folder.chmod(0o755)
    assert n_compiled() == 0
    entries(folder)[0].chmod(mode)
    assert [n_compiled(), n_compiled()] == [1, 0]


def test_it_stays_under_its_limit_and_seldom_lists_the_folder(folder, monkeypatch):
    scans, evict = [], disk._evict
    monkeypatch.setattr(disk, "_MOST_BYTES", 2**20)
    monkeypatch.setattr(disk, "_evict", lambda folder: scans.append(1) or evict(folder))
    (disk.cache_folder() / "the user's own").write_text("stays")
    for index in range(300):
        disk.write_entry(folder, str(index), bytes(12_000))
        os.utime(folder / f"{index}.jaxdr-program", (index, index))
        assert disk.read_entry(folder, "0") is not None  # so it is never the longest unused
        assert sum(path.stat().st_size for path in entries(folder)) < 2**20
    assert len(scans) <= 12 and disk.read_entry(folder, "299") and not disk.read_entry(folder, "1")
    assert (folder / "the user's own").read_text() == "stays"


def test_what_followed_last_time_is_loaded_ahead_and_a_wrong_guess_is_dropped(folder, monkeypatch):
    monkeypatch.setattr(prefetch, "n_threads", lambda: 2)
    disk.cache_folder()

    def run(keys):
        loaded = []

        def ask(key):
            found = prefetch.prefetched(folder, key, lambda key: loaded.append(key) or key.upper())
            prefetch._WORKER.submit(int).result()
            return found, "".join(loaded)

        return another_run(lambda: [ask(key) for key in keys])[0]

    assert run("abc") == [("A", "a"), ("B", "ab"), ("C", "abc")]
    assert [(found, sorted(seen)) for found, seen in run("abc")] == [
        (a, list("abc")) for a in "ABC"
    ]
    assert [found for found, _ in run("adc")] == list("ADC")
    assert sorted(run("a")[0][1]) == list("acd")


def test_it_can_be_moved_and_turned_off(tmp_path, folder, monkeypatch):
    settings = dict(jax.config.values)
    assert jaxdr.cache_on_disk(tmp_path / "new folder") == tmp_path / "new folder"
    assert [n_compiled(), len(entries(tmp_path / "new folder")), entries(folder)] == [1, 1, []]
    assert jaxdr.cache_on_disk() == folder and jax.config.values == settings
    with pytest.raises(ValueError, match="local path"):
        jaxdr.cache_on_disk("gs://bucket/cache")
    monkeypatch.setenv("JAXDR_CACHE", "0")
    assert [n_compiled(), n_compiled(), folder.exists()] == [1, 1, False]


@pytest.mark.exhaustive
def test_it_works_beside_jaxs_own_cache(tmp_path, folder, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path / "jax"))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    first = python(FIT).split()
    assert list((tmp_path / "jax").iterdir()) and python(FIT).split() == ["0", first[1]]
    shutil.rmtree(folder)  # so that JAX finds the code in its own cache
    assert [python(FIT).split()[1] for _ in range(2)] == [first[1]] * 2


def test_clearing_jaxs_caches_forgets_a_function_whose_globals_changed(monkeypatch):
    def metric(a, b):
        return (WEIGHTS * abs(a - b)).sum()

    toolkit.pairwise(X, metric=metric)
    monkeypatch.setitem(globals(), "WEIGHTS", np.float32([5, 0, 1]))
    jax.clear_caches()
    expected = cdist(X, X, "cityblock", w=[5, 0, 1])
    np.testing.assert_allclose(toolkit.pairwise(X, metric=metric), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("listing", "files", "n_threads"),
    [
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        (
            "4:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "500", "cpu,cpuacct/cpu.cfs_period_us": "1000"},
            1,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 64),
    ],
)
def test_thread_pools_follow_a_containers_quota(listing, files, n_threads, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    quotas = machine.cpu_quotas(tmp_path)
    monkeypatch.setattr(machine, "cpu_quotas", lambda: quotas)
    monkeypatch.setattr(machine, "n_visible_cores", lambda: 64)
    assert machine.n_threads() == n_threads


@pytest.mark.parametrize(
    ("function", "size"),
    [(jnp.sin, 0), (jnp.linalg.eigh, 25), (jnp.linalg.svd, 25), (jnp.linalg.inv, 25)],
)
def test_a_programs_calls_of_lapack_are_found(function, size):
    text = jax.jit(function).lower(np.ones((3, 5, 5), np.float32)).as_text()
    assert lapack.largest_lapack_matrix(text) == size * (platforms.platform() == "cpu")


def test_blas_gets_its_threads_back_once_the_last_program_has_ended():
    def n_threads():
        return {each["num_threads"] for each in lapack._blas_libraries().info()}

    with lapack._blas_libraries().limit(limits=2):
        first, second = lapack.one_blas_thread(), lapack.one_blas_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert n_threads() <= {1}
        second.__exit__(None, None, None)
        assert n_threads() <= {2}
