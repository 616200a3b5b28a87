"""Every benchmark, on whatever device JAX finds. Each script gets a process of its own.

python benchmarks/everything.py --data FOLDER > results.md

Each script's docstring names the files that it needs in FOLDER.
"""

import argparse
import subprocess
import sys
from pathlib import Path

WITHOUT_DATA = (
    "main_job",
    "kernels",
    "maps",
    "neural_maps",
    "derivatives",
    "first_calls",
    "small_calls",
    "tables",
    "reading",
    "aligned",
    "many_sets",
    "scripts",
    "command",
    "growth",
    "large",
    "searches",
    "many_clusters",
    "sweep",
)
WITH_DATA = (
    "answers",
    "spectral",
    "optimised",
    "clustering",
    "modern_clustering",
    "shapes",
    "mixtures",
    "text",
    "selection",
    "codebooks",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, metavar="FOLDER")
    folder, failures = parser.parse_args().data, []
    for name in (*WITHOUT_DATA, *WITH_DATA):
        options = ["--data", folder] if name in WITH_DATA else []
        script = Path(__file__).with_name(f"{name}.py")
        if subprocess.run([sys.executable, script, *options]).returncode:
            failures.append(script.name)
    sys.exit(f"These failed: {failures}" if failures else 0)
