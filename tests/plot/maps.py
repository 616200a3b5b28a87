"""Maps that the page's and the picture's tests share."""

import itertools

import numpy as np

from jaxdr.plot._description import Card, Description, Level

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> $content &lt; <b>$\\x{$"
QUESTION = "Under normal circumstances, does a person who reclines their seat owe you a warning"


def crowded(n_clusters=30, n_rows=3000):
    """Clusters with gaps in their numbers, most of them near the middle, at two levels."""
    rng = np.random.default_rng(0)
    fine = np.arange(n_rows) % n_clusters
    points = 6 * rng.normal(size=(n_clusters, 2))[fine] + 0.5 * rng.normal(size=(n_rows, 2))
    levels = [level_of(fine % 3), level_of(2 * fine)]
    return Description("Customers", "They form clusters.", points, levels, first_level=1)


def level_of(labels):
    numbers, sizes = np.unique(labels, return_counts=True)
    markers = [f"{QUESTION}? = Yes", "age is low"]
    return Level(
        labels,
        [
            Card(number, f"high income, low age {number}", size, number > 0, markers, "churn: 23%")
            for number, size in zip(numbers.tolist(), sizes.tolist(), strict=True)
        ],
    )


def overlaps(boxes):
    """The pairs of (left, low, right, high) that share some area."""
    return [
        (a, b)
        for a, b in itertools.combinations(map(tuple, boxes), 2)
        if a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
    ]
