from jaxdr import classical_scaling, diffusion_map, isomap, kernel_pca, lle, spectral_embedding
from tests.method import Method

METHODS = [
    Method(classical_scaling, (2,), {"metric": "manhattan"}, differentiable=True),
    Method(isomap, (2,), {"n_neighbors": 6}, differentiable=True),
    Method(kernel_pca, (2,), {"sigma": 40.0}, varied={"sigma": 60.0}, differentiable=True),
    Method(
        diffusion_map,
        (2,),
        {"sigma": 30.0, "alpha": 0.5},
        varied={"sigma": 40.0, "alpha": 1.0},
        differentiable=True,
    ),
    Method(spectral_embedding, (2,), {"n_neighbors": 6}, differentiable=True, tolerance=3e-3),
    Method(lle, (2,), {"n_neighbors": 6, "reg": 1e-2}, varied={"reg": 0.1}, differentiable=True),
]
