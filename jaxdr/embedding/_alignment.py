"""How a map is kept like an earlier one, which t-SNE and UMAP share.

Each row has an anchor: its place on the earlier map. It starts there, and is drawn back to it after
each step. The fit is free to grow or shrink its map, which in the end is shifted and scaled onto
the anchors.
"""

import jax.numpy as jnp
from jax import Array, lax

from jaxdr._core import Role, Scalar, Valid, arrays, compiled, record

_LEAST_REACH = 0.15
_JITTER = 1e-3
"""As a share of the radius. Rows that start in one place would never feel each other."""
_N_REWEIGHTINGS = 2


@record
class Alignment:
    """The anchors, which are `center + radius * places`."""

    places: Array
    """(n, d): centred, and at a root-mean-square distance of 1 from the centre."""
    center: Array
    radius: Array
    trust: Array
    """(n,): how much each anchor counts, from 0 to 1."""
    reach: Array
    """As a share of the radius: the distance from its anchor at which a row counts half."""

    @staticmethod
    @compiled(Role.MINOR_STAGE)
    def to(anchors: Array, trust: Array, valid: Valid) -> "Alignment":
        trust *= arrays.valid_mask(trust, valid)
        trust /= trust.max()
        offsets = anchors - anchors[0]
        # Anchors that all lie in one place hold no picture, and would shrink the map to a point.
        is_spread = (offsets * trust[:, None]).any()
        offsets = jnp.where(is_spread, offsets, arrays.fixed_noise(offsets.shape, offsets.dtype))
        center, radius = _center_and_radius(offsets, trust)
        reach = jnp.maximum(3 / jnp.sqrt(trust.sum()), _LEAST_REACH)  # few rows lie far apart
        return Alignment((offsets - center) / radius, anchors[0] + center, radius, trust, reach)

    def start(self, least: Scalar, most: Scalar) -> Array:
        """The anchors, with a radius within the limits that a method's steps can handle."""
        jitter = _JITTER * arrays.fixed_noise(self.places.shape, self.places.dtype)
        return jnp.clip(self.radius, least, most) * (self.places + jitter)

    def pulled(self, y: Array, grip: Scalar) -> Array:
        """The map with each row moved towards its anchor, by at most this share of the way."""
        shift, scale = self._similarity(y)
        gaps = self.places - (shift + scale * y)
        return y + (grip * self._weights(gaps))[:, None] * gaps / scale

    def aligned(self, y: Array) -> Array:
        """The map at the position and the size of the earlier one."""
        shift, scale = self._similarity(y)
        return self.center + self.radius * (shift + scale * y)

    def zoom(self, y: Array) -> Array:
        """The factor by which `aligned` multiplies distances."""
        return self.radius * self._similarity(y)[1]

    def _weights(self, gaps: Array) -> Array:
        """Cauchy's, so that a row which belongs far from its anchor is let go."""
        return self.trust / (1 + jnp.square(gaps / self.reach).sum(axis=1))

    def _similarity(self, y: Array) -> tuple[Array, Array]:
        """The shift and scale that put the map on `places`, judged by the rows that stayed."""
        weights = self.trust
        for _ in range(1 + _N_REWEIGHTINGS):
            center, radius = _center_and_radius(y, weights)
            wanted_center, wanted_radius = _center_and_radius(self.places, weights)
            scale = wanted_radius / radius
            shift = wanted_center - scale * center
            weights = lax.stop_gradient(self._weights(self.places - (shift + scale * y)))
        return shift, scale


def aligned(alignment: Alignment | None, y: Array) -> Array:
    """The map as the user gets it."""
    return y if alignment is None else alignment.aligned(y)


def _center_and_radius(y: Array, weights: Array) -> tuple[Array, Array]:
    shares = (weights / weights.sum())[:, None]
    center = (shares * y).sum(axis=0)
    return center, jnp.sqrt((shares * jnp.square(y - center)).sum())
