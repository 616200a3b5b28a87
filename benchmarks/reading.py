"""A CSV file of 15 mixed columns to a matrix, beside pandas.read_csv and skrub's TableVectorizer.

python benchmarks/reading.py [--rows 1000000]

skrub is told to drop the column of addresses, as jaxdr does, since embedding them would take
minutes. Its numbers are neither scaled nor filled in, and it expands each date into several.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import race
from skrub import TableVectorizer

import jaxdr


def orders(n):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2020-01-01")
    days = pd.date_range(start, periods=1500).strftime("%m/%d/%Y").to_numpy()
    return pd.DataFrame(
        {
            "order_id": rng.permutation(n),
            "email": [f"user{row}@example.org" for row in range(n)],
            "ordered": start + pd.to_timedelta(rng.integers(10**8, size=n), "s"),
            "joined": rng.choice(days, n),
            "amount": rng.lognormal(4, 1, n).round(2),
            "weight": rng.gamma(2, 3, n).round(3),
            "latitude": rng.uniform(-60, 60, n).round(6),
            "score": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
            "age": rng.integers(18, 90, n),
            "items": rng.poisson(3, n),
            "plan": rng.choice(["basic", "plus", "pro"], n),
            "city": rng.choice(["Zürich", "Genève", "Basel", "Bern", "Lugano", ""], n),
            "state": rng.choice([f"state {each}" for each in range(30)], n),
            "channel": rng.choice(["web", "shop", "phone", "partner"], n),
            "is_gift": rng.random(n) < 0.2,
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    n = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        orders(n).to_csv(file := Path(folder) / "orders.csv", index=False)
        vectorizer = TableVectorizer(high_cardinality="drop")
        contenders = {
            "jaxdr": lambda: jaxdr.encode.fit(jaxdr.read_table(file)).data,
            "pandas + skrub": lambda: vectorizer.fit_transform(pd.read_csv(file)),
        }
        title = f"Reading and encoding {n:,} rows of 15 mixed columns"
        race(title, contenders, lambda name, x: {"columns": x.shape[1]})


if __name__ == "__main__":
    main()
