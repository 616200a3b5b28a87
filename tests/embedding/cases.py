from jaxdr import nmf, pca, standardize, tsne, umap
from tests.method import Method

METHODS = [
    Method(nmf, (2,), {"l1": 1e-4, "l2": 1e-4}, varied={"l1": 1e-3, "l2": 1e-3}),
    Method(standardize, result="data", differentiable=True),
    Method(pca, (2,), differentiable=True),
    Method(
        tsne,
        (2,),
        {"perplexity": 5.0, "n_neighbors": 15, "max_iter": 5},
        varied={"perplexity": 8.0},
        tolerance=1e-2,
    ),
    Method(
        umap,
        (2,),
        {"min_dist": 0.1, "max_iter": 3},
        varied={"min_dist": 0.5},
        random=True,
        tolerance=1e-2,
    ),
]
