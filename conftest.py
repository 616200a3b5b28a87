import os

# Compiling is nearly all of the tests' time, and their data is too small to gain from tuned code.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
os.environ.setdefault("MPLBACKEND", "agg")
