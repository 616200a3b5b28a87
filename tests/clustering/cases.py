from jaxdr import kmeans
from tests.method import Method

METHODS = [
    Method(kmeans, (3,), result="centers", random=True, differentiable=True),
]
