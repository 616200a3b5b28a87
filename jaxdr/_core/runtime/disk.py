"""The folder that keeps compiled programs between runs. Trouble with it only ever costs speed.

An entry is one file: a checksum of its key and its contents, and then the contents. It is written
under another name and then renamed, so no process sees half of one.
"""

import contextlib
import functools
import hashlib
import logging
import os
import stat
import sys
import tempfile
from pathlib import Path

from jaxdr._core.values.tracing import ceil_div

_MOST_BYTES = 900 * 2**20
"""Under 1 GiB, with room for what other processes write while one of them tidies up."""
_SUFFIX = ".jaxdr-program"
_LEDGER, _BLOCK_BYTES = "jaxdr-ledger", 4096
"""A file with one byte for each block that was written, so that no write has to list the folder."""

_MOVED_TO: list[Path] = []


def cache_on_disk(path: str | os.PathLike[str] | None = None) -> Path:
    """Move the cache of compiled programs, which is on by default, for the rest of this process.

    The environment variable `JAXDR_CACHE_DIR` moves it too, and `JAXDR_CACHE=0` turns it off. The
    cache stays under 1 GiB, touches no other files in its folder, and changes no JAX setting.

    Args:
        path: A folder that only you can write to, since jaxdr runs the code that it finds there.
            By default, `JAXDR_CACHE_DIR`, or else jaxdr's folder among the user's caches.

    Returns:
        The folder.
    """
    _MOVED_TO[:] = [_local_folder(path)] if path else []
    return _chosen_folder()


def cache_folder() -> Path | None:
    """The folder, made if need be. None if the cache is off, or cannot be made or trusted."""
    if os.environ.get("JAXDR_CACHE", "").lower() in ("0", "false", "no", "off"):
        return None
    try:
        folder = _chosen_folder()
        folder.mkdir(mode=0o755 if _is_for_everyone() else 0o700, parents=True, exist_ok=True)
        if _is_private(folder, folder.stat()):
            return folder
        _report(f"others can write to {folder}. Set JAXDR_CACHE_DIR to a folder of your own.")
    except (OSError, RuntimeError, ImportError):  # no home, a read-only one, or no platformdirs
        pass
    except ValueError as error:
        _report(str(error))
    return None


def read_entry(folder: Path, key: str) -> bytes | None:
    """What was written under `key`, if it is there and whole."""
    path = folder / (key + _SUFFIX)
    try:
        with path.open("rb") as file:
            if not _is_private(path, os.fstat(file.fileno())):
                return None
            checksum, contents = file.read(hashlib.sha256().digest_size), file.read()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # the entries that have gone unused for longest make room
    return contents if checksum == _checksum(key, contents) else None


def write_entry(folder: Path, key: str, contents: bytes) -> None:
    """Keep `contents` under `key`, in place of anything that is there."""
    if len(contents) > _MOST_BYTES // 16:
        return
    with contextlib.suppress(OSError):
        _make_room(folder, len(contents))
        handle, draft = tempfile.mkstemp(_SUFFIX, "draft-", folder)
        try:
            with open(handle, "wb") as file:
                file.write(_checksum(key, contents) + contents)
            os.chmod(draft, 0o644 if _is_for_everyone() else 0o600)
            os.replace(draft, folder / (key + _SUFFIX))
        finally:
            Path(draft).unlink(missing_ok=True)


def _chosen_folder() -> Path:
    if _MOVED_TO:
        return _MOVED_TO[0]
    if path := os.environ.get("JAXDR_CACHE_DIR"):
        return _local_folder(path)
    from platformdirs import user_cache_dir  # here, to keep `import jaxdr` quick

    return _local_folder(user_cache_dir("jaxdr"))


def _local_folder(path: str | os.PathLike[str]) -> Path:
    if "://" in str(path):
        raise ValueError(
            f"The cache must be a folder, but {path} is an address. Pass a local path."
        )
    return Path(path).expanduser().resolve()


def _is_for_everyone() -> bool:
    """Root fills a folder of its choice for others, as in a container's image."""
    is_chosen = bool(_MOVED_TO or os.environ.get("JAXDR_CACHE_DIR"))
    return is_chosen and sys.platform != "win32" and os.geteuid() == 0


def _is_private(path: Path, status: os.stat_result) -> bool:
    if sys.platform == "win32":  # its modes say nothing, but a profile is its owner's alone
        return path.is_relative_to(Path.home().resolve())
    is_shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return status.st_uid in (os.geteuid(), 0) and not is_shared


@functools.cache
def _report(cause: str) -> None:
    """Once, and not as a warning, which a filter could turn into an error."""
    logging.getLogger("jaxdr").warning("jaxdr is not keeping compiled programs: %s", cause)


def _checksum(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def _make_room(folder: Path, n_bytes: int) -> None:
    """Count a new entry before it is written, so that the draft of a killed process counts too."""
    with (folder / _LEDGER).open("ab", buffering=0) as ledger:
        n_counted, n_new = ledger.tell(), _n_blocks(n_bytes)
        if n_counted == 0 or (n_counted + n_new) * _BLOCK_BYTES > _MOST_BYTES:
            ledger.truncate(0)  # first, so that what others write meanwhile is not lost
            n_new += _evict(folder)
        ledger.write(bytes(n_new))


def _evict(folder: Path) -> int:
    """Keep the latest entries, up to three quarters of the limit, and count their blocks."""
    entries = []
    for path in folder.glob("*" + _SUFFIX):
        with contextlib.suppress(FileNotFoundError):  # another process was quicker
            status = path.stat()
            entries.append((status.st_mtime, _n_blocks(status.st_size), path))
    n_kept = sum(n_blocks for _, n_blocks, _ in entries)
    for _, n_blocks, path in sorted(entries):
        if n_kept * _BLOCK_BYTES <= 0.75 * _MOST_BYTES:
            break
        path.unlink(missing_ok=True)
        n_kept -= n_blocks
    return n_kept


def _n_blocks(n_bytes: int) -> int:
    return int(ceil_div(n_bytes + hashlib.sha256().digest_size, _BLOCK_BYTES))
