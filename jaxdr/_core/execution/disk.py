"""Compiled programs, kept between runs."""

import os
from pathlib import Path

import jax

_MOST_BYTES = 2**30


def cache_on_disk(path: str | os.PathLike[str] | None = None) -> Path:
    """Keep compiled code in a folder, so that later runs of a script need not compile it again.

    This turns on JAX's own persistent cache, for all JAX code in the process, with thresholds that
    keep small programs too. The folder stays under 1 GiB: what has gone unused for longest makes
    room. It is the only function in jaxdr that changes a JAX setting.

    Args:
        path: The folder, which only you should be able to write to, since JAX runs what it finds
            there. By default, the one that JAX has already, from `JAX_COMPILATION_CACHE_DIR`,
            or else jaxdr's folder among the user's caches.

    Returns:
        The folder.
    """
    import platformdirs  # here, to keep `import jaxdr` quick
    from jax.experimental.compilation_cache import compilation_cache

    default = jax.config.values["jax_compilation_cache_dir"] or platformdirs.user_cache_dir("jaxdr")
    folder = Path(path or default).expanduser().resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_persistent_cache_min_entry_size_bytes", -1)
    compilation_cache.reset_cache()  # or a folder that is already in use would stay
    return folder
