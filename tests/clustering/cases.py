from jaxdr import dbscan, kmeans
from tests.method import Method

METHODS = [
    Method(kmeans, (3,), result="centers", random=True, differentiable=True),
    Method(
        dbscan,
        (),
        {"eps": 22.5, "min_samples": 3},
        varied={"eps": 25.5},
        result="labels",
        new_rows="predict",
    ),
]
