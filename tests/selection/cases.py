import numpy as np

from jaxdr.selection import greedy, lasso
from tests.method import Method, table


def regression(seed):
    (x,) = table(seed)
    noise = np.random.default_rng(seed).normal(size=len(x))
    return x, np.float32(x @ [0.1, 0, -0.2, 0, 0.3] + noise)


METHODS = [
    Method(greedy, (3,), result="coef", new_rows="predict", data=regression),
    Method(
        lasso,
        (),
        {"alpha": 2.0},
        varied={"alpha": 5.0},
        result="coef",
        new_rows="predict",
        data=regression,
        differentiable=True,
    ),
]
