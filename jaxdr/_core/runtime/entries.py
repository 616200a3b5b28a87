"""Machine code as an entry of the cache on disk, and back."""

import contextlib
import copyreg
import functools
import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
from jax import Array
from jax.experimental import serialize_executable
from jax.experimental.layout import Layout
from jax.stages import Compiled, Lowered
from jax.tree_util import PyTreeDef

from jaxdr._core.runtime.disk import cache_folder, read_entry, write_entry
from jaxdr._core.runtime.lapack import (
    MOST_FOR_ONE_THREAD,
    largest_lapack_matrix,
    one_blas_thread,
    set_up_lapack,
)
from jaxdr._core.runtime.platforms import Device
from jaxdr._core.runtime.prefetch import prefetched
from jaxdr._core.runtime.process import awaited, compiled_from
from jaxdr._core.values.tracing import PyTree

# jax 0.12 would unpickle a copy of this marker, which it compares by identity. The results of each
# loaded program would then have types of their own, and whatever takes them would compile again.
copyreg.pickle(type(Layout.AUTO), lambda _: (getattr, (Layout, "AUTO")))


class Executable(NamedTuple):
    compiled: Compiled
    result: PyTreeDef
    lapack_size: int
    """The entries of the largest matrix that it hands to LAPACK, or 0."""
    constants: tuple[object, ...] = ()

    def __call__(self, *leaves: Array) -> PyTree:
        is_brief = 0 < self.lapack_size <= MOST_FOR_ONE_THREAD
        with one_blas_thread() if is_brief else contextlib.nullcontext():
            return self.result.unflatten(awaited(self.compiled, *leaves, *self.constants))


class Lowering(NamedTuple):
    lowered: Lowered
    text: str
    result: PyTreeDef

    def compiled(self) -> Executable:
        return Executable(
            compiled_from(self.lowered), self.result, largest_lapack_matrix(self.text)
        )


def compiled_and_kept(lowering: Lowering, key: str, objects: list[object]) -> Executable:
    folder = cache_folder()
    with _jax_events() as events:
        executable = lowering.compiled()
    # What JAX has loaded from its own cache on disk serialises without its machine code.
    if folder and "/jax/compilation_cache/cache_hits" not in events:
        with contextlib.suppress(Exception):  # not every backend can serialise every program
            entry = io.BytesIO()
            code = serialize_executable.serialize(executable.compiled)
            pickle.dump((code, executable.lapack_size), entry)
            _Writer(entry, objects).dump(executable.result)
            write_entry(folder, key, entry.getvalue())
    return executable


@contextlib.contextmanager
def _jax_events() -> Iterator[list[str]]:
    events: list[str] = []

    def listen(event: str, **_: object) -> None:
        events.append(event)

    jax.monitoring.register_event_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_listener(listen)


def loaded(key: str, device: Device, objects: list[object]) -> Executable | None:
    if (folder := cache_folder()) is None:
        return None
    with contextlib.suppress(Exception):  # whatever went wrong, compiling again is right
        if found := prefetched(folder, key, functools.partial(_read, folder, device)):
            compiled, lapack_size, rest = found
            if lapack_size:
                set_up_lapack()
            return Executable(compiled, _Reader(rest, objects).load(), lapack_size)
    return None


def _read(folder: Path, device: Device, key: str) -> tuple[Compiled, int, io.BytesIO] | None:
    if (contents := read_entry(folder, key)) is None:
        return None
    (code, takes, gives), lapack_size = pickle.load(entry := io.BytesIO(contents))
    compiled = serialize_executable.deserialize_and_load(
        code, takes, gives, device.client, [device]
    )
    return compiled, lapack_size, entry


class _Writer(pickle.Pickler):
    """What a result repeats of its call, such as the names of classes, is stored as a reference."""

    def __init__(self, file: io.BytesIO, objects: list[object]) -> None:
        super().__init__(file)
        self.positions = {id(each): position for position, each in enumerate(objects)}

    def persistent_id(self, part: object) -> int | None:
        return self.positions.get(id(part))


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, objects: list[object]) -> None:
        super().__init__(file)
        self.objects = objects

    def persistent_load(self, position: int) -> object:
        return self.objects[position]
