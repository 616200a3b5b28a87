"""What a program needs if it calls LAPACK, which on a CPU JAX borrows from SciPy."""

import contextlib
import functools
import math
import re
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

MOST_FOR_ONE_THREAD = 2**17
"""The entries of a matrix whose factors a second thread would not find sooner."""

_LOCK = threading.Lock()
_LIMITS: list[Any] = []
"""One for each program that is running on one thread. The first knows the number to restore."""


def largest_lapack_matrix(lowered_text: str) -> int:
    """Its number of entries, or 0 for a program that does not call LAPACK."""
    shapes = re.findall(r"@lapack_\w+\(.*? : \(tensor<((?:\d+x)+)", lowered_text)
    return max((math.prod(map(int, each.split("x")[-3:-1])) for each in shapes), default=0)


@functools.cache
def set_up_lapack() -> None:
    """JAX does so only when it lowers a call of LAPACK. Without it a loaded program crashes."""
    matrix = jax.ShapeDtypeStruct((2, 2), np.float32)
    jax.jit(jax.lax.linalg.cholesky).trace(matrix).lower(lowering_platforms=("cpu",))


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """OpenBLAS's threads spin for a tenth of a second after a call, and take XLA's cores."""
    with _LOCK:
        libraries = None if _LIMITS else _blas_libraries()
        _LIMITS.append(None if libraries is None else libraries.limit(limits=1))
    try:
        yield
    finally:
        with _LOCK:
            if (limit := _LIMITS.pop()) is not None:
                limit.restore_original_limits()


@functools.cache
def _blas_libraries() -> Any:
    try:
        import threadpoolctl
    except ImportError:  # a checkout that was never installed is only slower
        return None
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
