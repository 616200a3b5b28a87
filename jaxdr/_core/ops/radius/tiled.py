"""The fast form of the three passes, for many dense rows. None of them stores a pair."""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core.arrays.blocks import materialize
from jaxdr._core.ops.geometry.sweep import EVERYWHERE, OWN_BLOCK, OWN_TILE
from jaxdr._core.ops.radius.labels import Nearest, attached, connected
from jaxdr._core.ops.radius.near_tiles import Pairs, counts_of, limit_of, sizes_of, sweep_near
from jaxdr._core.ops.radius.plain import Counter
from jaxdr._core.ops.radius.space import Space
from jaxdr._core.values.numerics import take
from jaxdr._core.values.records import record


@record
class Tiled:
    """Dense rows, whose passes skip distant tiles."""

    space: Space
    rows: Array

    def count(self, count: Counter, weights: Array, enough: Array | float) -> Array:
        """The weight within eps of each row, itself included. Counting stops at `enough`."""
        space = self.space
        weights = space.index.gather(weights) * space.index.is_row
        per_block = space.data.order.shape[1]  # a power of two

        def add(counts: Array, pairs: Pairs) -> Array:
            found = counts_of(count, space, pairs, take(weights, pairs.other))
            return counts.at[pairs.own].add(found, mode="drop")

        def count_ring(ring: Array, counts: Array) -> Array:
            def is_wanted(counts: Array, own: Array, tile: Array, other: Array) -> Array:
                rings = (tile != other).astype(jnp.int32) + ((tile ^ other) >= per_block)
                return (rings == ring) & (materialize(take(counts, own).min(axis=-1)) < enough)

            return sweep_near(space, ring, is_wanted, add, counts)

        counts = lax.fori_loop(OWN_TILE, EVERYWHERE + 1, count_ring, jnp.zeros_like(weights))
        return space.index.scatter(counts)

    def connect(self, is_core: Array) -> Array:
        space = self.space

        def lowest_near(
            roots: Array, is_core: Array, memory: tuple[Array, Array]
        ) -> tuple[Array, tuple[Array, Array], Array]:
            has_hooked, ring = memory  # which tiles found an edge to a lower root in the last round
            least = roots.min(axis=1)

            def is_wanted(lowest: Array, own: Array, tile: Array, other: Array) -> Array:
                # An edge that joined two roots before has made one of its tiles hook.
                ours = take(has_hooked, tile), take(lowest, own).max(axis=-1)
                ours, theirs = materialize((ours, (take(has_hooked, other), take(least, other))))
                return (ours[0] | theirs[0]) & (theirs[1] < ours[1])

            def lower(lowest: Array, pairs: Pairs) -> Array:
                is_near = sizes_of(space, pairs) <= limit_of(space)
                near = jnp.where(is_near, take(roots, pairs.other)[..., None], jnp.inf)
                return lowest.at[pairs.own].min(near.min(axis=1), mode="drop")

            lowest = jnp.where(is_core, roots, -1)
            lowest = sweep_near(space, ring, is_wanted, lower, lowest, is_open=has_hooked)
            has_hooked = (is_core & (lowest < roots)).any(axis=1) | (ring <= OWN_BLOCK)
            return lowest, (has_hooked, jnp.minimum(ring + 1, EVERYWHERE)), has_hooked.any()

        return connected(
            lowest_near, space, is_core, lambda is_core: (is_core.any(axis=1), jnp.int32(OWN_TILE))
        )

    def attach(self, core_labels: Array, is_loose: Array) -> Array:
        space = self.space

        def improved(best: Nearest, is_asked: Array, is_core: Array, priorities: Array) -> Nearest:
            has_asked, has_core = is_asked.any(axis=1), is_core.any(axis=1)

            def improve(best: Nearest, pairs: Pairs) -> Nearest:
                sizes = sizes_of(space, pairs)
                is_near = (sizes <= limit_of(space)) & take(is_core, pairs.other)[..., None]
                sizes = materialize(jnp.where(is_near, sizes, jnp.inf))
                # Several pairs may have the same queries, so their results are joined by scatters.
                size = best.size.at[pairs.own].min(sizes.min(axis=1), mode="drop")
                own = Nearest(*(take(part, pairs.own, "clip") for part in best))
                ranks = take(priorities, pairs.other)[..., None]
                own = own.with_rows(take(size, pairs.own, "clip"), sizes, ranks)
                extremes = (
                    old.at[pairs.own].set(jnp.inf, mode="drop").at[pairs.own].min(new, mode="drop")
                    for old, new in zip(best[1:], own[1:], strict=True)
                )
                return Nearest(size, *extremes)

            def is_wanted(_: object, own: Array, tile: Array, other: Array) -> Array:
                return take(has_asked, tile) & take(has_core, other)

            return sweep_near(space, EVERYWHERE, is_wanted, improve, best)

        return attached(improved, space, self.rows, core_labels, is_loose)
