"""Run by test_devices.py in a process of its own, since the device count is fixed at start-up."""

import jax
import numpy as np
from jax.sharding import AxisType, PartitionSpec

from jaxdr import kmeans


def check(mesh, n_rows, width, k):
    def update(state, x, axis_name=None):
        return kmeans.update(state, x, axis_name=axis_name)

    rng, specs = np.random.default_rng(0), (PartitionSpec(), PartitionSpec(mesh.axis_names))
    in_shares = jax.shard_map(
        lambda state, x: update(state, x, mesh.axis_names),
        mesh=mesh,
        in_specs=specs,
        out_specs=specs[0],
    )
    start = np.float32(rng.normal(size=(k, width)) + 50 * (np.arange(k)[:, None] % 2))
    state = kmeans.init_stream(None, k, init=start, decay=0.8, min_share=0.3)
    for x in np.float32(rng.normal(size=(2, n_rows, width))):
        x[: n_rows // 4 + 1] = np.nan  # the first device has no valid row
        shares = jax.device_put(x, jax.NamedSharding(mesh, specs[1]))
        # Both start from one state, or its rounding could decide a row that lies on a boundary.
        split, state = jax.jit(in_shares)(state, shares), jax.jit(update)(state, x)
        np.testing.assert_allclose(split.params, state.params, atol=1e-5)
        np.testing.assert_allclose(split.counts, state.counts, rtol=1e-5)
    assert split.status.skipped_rows and np.abs(split.params).max() < 10


if __name__ == "__main__":
    check(jax.make_mesh((2, 2), ("a", "b"), axis_types=(AxisType.Auto,) * 2), 64, 3, 20)
    check(jax.make_mesh((4,), ("data",), axis_types=(AxisType.Explicit,)), 8192, 40, 64)
