import gc
import importlib.metadata
import os

# Compiling is nearly all of the tests' time, and their data is too small to gain from tuned code.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")
if importlib.metadata.version("jaxlib").startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
# Two workers on two cores: BLAS threads that wait for each other would slow both a hundredfold.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# No test reads or fills the user's own cache, and one that counts compilations sees them all.
os.environ["JAXDR_CACHE"] = "0"
os.environ.setdefault("MPLBACKEND", "agg")
# What passes under JAX's strictest rules passes under its defaults.
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("JAX_NUMPY_DTYPE_PROMOTION", "strict")
# So would XLA's, which it starts for each core that it may use.
if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    worker = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
    os.sched_setaffinity(0, cores[worker % 2 :: 2] or cores)

import jax
import pytest

# JAX's caches hold millions of objects, which each full collection would search.
gc.set_threshold(50_000, 50, 100)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes a method's tests and doctests, so that they share compiled code."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):  # each compiles for its own few rows
            item.add_marker(pytest.mark.exhaustive)
        if not item.get_closest_marker("xdist_group"):
            path = item.path
            name = path.parent.name if path.name.startswith("_") else path.stem
            item.add_marker(pytest.mark.xdist_group(name.removeprefix("test_")))


def pytest_pycollect_makeitem(collector, name, obj):
    """A decorator that returns no function would otherwise drop its test without a word."""
    if name.startswith("test_") and not callable(obj):
        raise TypeError(
            f"{name} is a {type(obj).__name__}, so it never runs. Check its decorators."
        )


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


@pytest.fixture
def accelerator():
    """The sizes and kernels of a GPU or TPU, whatever the device is."""
    from jaxdr._core.runtime import platforms

    with platforms.tuned_as(platforms.ACCELERATOR):
        yield


@pytest.fixture
def kept_sparse(monkeypatch):
    """Small or full sparse matrices go to the sparse kernels too."""
    monkeypatch.setattr("jaxdr._core.checks.sparse_input._saves_memory", lambda *_, **__: True)


@pytest.fixture(autouse=True)
def tuned_code(request, monkeypatch):
    """A test that is marked `tuned` runs the code that users get for large data, compiled anew.

    With `tuned("for its size")`, it runs what they get for its own data.
    """
    from jaxdr._core.runtime import cache_keys, roles

    mark = request.node.get_closest_marker("tuned")
    jax.config.update("jax_disable_most_optimizations", mark is None)
    if mark:
        by_size = roles._effort if mark.args else lambda *_: ()
        full = [("xla_backend_optimization_level", 3)]
        full += [("xla_cpu_use_fusion_emitters", True)] * (
            "fusion_emitters" in os.environ["XLA_FLAGS"]
        )
        monkeypatch.setattr(roles, "_effort", lambda *given: by_size(*given) or tuple(full))
        monkeypatch.setattr(
            cache_keys, "is_as_imported", lambda: True
        )  # patched code takes another path
