"""Compiling, the cache, devices and the process: all that is not arithmetic."""
