"""jaxdr leaves the process as it found it, whatever interrupts, forks or outlives a fit."""

import compileall
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdr
from jaxdr import pca, umap
from tests.method import table

pytestmark = [
    pytest.mark.exhaustive,
    pytest.mark.skipif(os.name != "posix", reason="sends signals, and forks"),
]

ROOT = Path(jaxdr.__file__).parents[1]
START = """
import atexit, logging.handlers, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
atexit.register(print, "early handler")
held = logging.handlers.MemoryHandler(9, 99, logging.StreamHandler(sys.stdout))
logging.getLogger("own").addHandler(held)
logging.getLogger("own").warning("held line")
notes = open(sys.argv[1], "w")
notes.write("not yet flushed")
import jax, jaxdr, numpy as np
from jaxdr._core.runtime.programs import compiled
atexit.register(print, "late handler")
spin = compiled(lambda x: jax.lax.while_loop(lambda x: x[0, 0] > 0, lambda x: x @ x / 64, x))
spin(jax.numpy.zeros((64, 64)))
ones = jax.numpy.ones((64, 64))

def running():
    print("now", flush=True)
    spin(ones)

@compiled
def long(x):
    for step in range(150):
        x = jax.numpy.sort(jax.numpy.sin(x @ x) + step)
    print("now", flush=True)
    return x

def compiling():
    long(ones)
    time.sleep(60)
"""


def python(code, *arguments, flags=(), **more):
    command = [sys.executable, *flags, "-c", code, *map(str, arguments)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, text=True, **{"cwd": ROOT} | pipes | more)


def finished(process):
    with process:
        try:
            output, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    return process.returncode, output, errors


def interrupted(ending, notes, typed=""):
    process = python(START + ending, notes, flags=["-i"] * bool(typed))
    process.stdin.write(typed)
    process.stdin.flush()
    process.stdout.readline()
    time.sleep(0.6)
    process.send_signal(signal.SIGINT)
    status, output, errors = finished(process)
    assert output.splitlines() == ["late handler", "early handler", "held line"], errors
    assert notes.read_text() == "not yet flushed"
    return status


@pytest.mark.parametrize("work", ["running", "compiling"])
def test_ctrl_c_ends_a_script_after_all_its_exit_handlers(work, tmp_path):
    assert interrupted(f"{work}()", tmp_path / "notes") == -signal.SIGINT


def test_a_script_that_catches_ctrl_c_in_a_compilation_keeps_its_exit_status(tmp_path):
    ending = "try:\n    compiling()\nexcept KeyboardInterrupt:\n    notes.flush()\n    sys.exit(3)"
    assert interrupted(ending, tmp_path / "notes") == 3


def test_a_prompt_ends_well_after_ctrl_c(tmp_path):
    assert interrupted("notes.flush()", tmp_path / "notes", typed="compiling()\npass\n") == 0


def test_loading_and_tables_start_no_device_so_that_forked_workers_can_compute(tmp_path):
    (x,) = table(0)
    models = pca.fit(x), umap.fit(x, key=jax.random.key(0), n_neighbors=5)
    jaxdr.save(tmp_path / "file", [*models, x])
    code = """
import multiprocessing, sys, jax, jaxdr
from jaxdr import encode, explain, pca
model, _, x = jaxdr.load(sys.argv[1])
table = {"size": x[:, 0], "kind": ["a", "b"] * 30}
encode.transform(encode.fit(table), table)
for rows in (x, table, x.tolist()):
    explain.clusters(rows, [0, 1] * 30).top(1)
explain.words(x, [0, 1] * 30, list("abcde"))
assert not jax._src.xla_bridge.backends_are_initialized()
def first(rows):
    return float(pca.transform(model, rows)[0, 0])
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map(first, [x]))
"""
    status, output, errors = finished(python(code, tmp_path / "file"))
    assert status == 0, errors
    assert float(output) == pytest.approx(models[0].embedding[0, 0], 1e-5)


def test_a_fork_after_a_fit_is_told_to_spawn():
    code = """
import multiprocessing, jaxdr, numpy as np
from jaxdr.estimators import KMeans
x = np.eye(5)
jaxdr.pca.fit(x)
with multiprocessing.get_context("fork").Pool(1) as pool:
    for work in (jaxdr.pca.fit, KMeans(2).fit):
        try:
            pool.apply(work, [x])
        except RuntimeError as error:
            print(error)
"""
    assert finished(python(code))[1].count('get_context("spawn")') == 2


def test_a_fit_in_a_thread_may_outlive_the_main_script(tmp_path):
    code = """
import os, threading
os.sched_getaffinity = lambda _: {0, 1}  # a worker of the tests may have one core
import jaxdr, numpy as np
def work():
    threading.main_thread().join()
    x = np.random.default_rng(0).normal(size=(70_000, 20))
    model = jaxdr.kmeans.fit(x, 2, init=x[:2], tol=9)
    print(jaxdr.pca.fit(x, progress=True).embedding.shape, model.centers.shape)
threading.Thread(target=work).start()
"""
    own = os.environ | {"JAXDR_CACHE": "1", "JAXDR_CACHE_DIR": str(tmp_path)}
    for _ in range(2):  # the second run loads from the cache
        process = python(code, env=own)
        status, output, errors = finished(process)
        assert (status, output) == (0, "(70000, 2) (2, 20)\n"), errors


def test_the_package_works_without_its_source_files(tmp_path):
    shutil.copytree(
        ROOT / "jaxdr", tmp_path / "jaxdr", ignore=shutil.ignore_patterns("__pycache__")
    )
    compileall.compile_dir(tmp_path, legacy=True, quiet=1)
    for path in tmp_path.rglob("*.py"):
        path.unlink()
    code = """
import importlib.machinery, pathlib
def missing(self, path):
    raise FileNotFoundError(path)
def from_memory(self, name):  # as a frozen program's loader does
    return __import__("marshal").loads(pathlib.Path(self.path).read_bytes()[16:])
importlib.machinery.SourcelessFileLoader.get_data = missing
importlib.machinery.SourcelessFileLoader.get_code = from_memory
import jaxdr
print(jaxdr.__file__[-4:], jaxdr.pca.fit([[0, 0], [3, 4], [6, 8]], 1).explained_variance.round())
"""
    status, output, errors = finished(python(code, cwd=tmp_path))
    assert (status, output) == (0, f".pyc {np.float32([25])}\n"), errors
