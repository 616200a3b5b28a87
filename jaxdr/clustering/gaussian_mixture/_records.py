"""The parameters of a mixture, and the fitted model."""

from jax import Array

from jaxdr._core.values.names import Named
from jaxdr._core.values.records import outcome, record, static
from jaxdr._core.values.status import Status


@record(saved_as="gaussian_mixture.Components")
class Components:
    """A state's `params`. A component of weight 0 is only padding, and costs no time."""

    weights: Array
    """(k,)"""
    means: Array
    """(k, D)"""
    factors: Array
    """The covariances' Cholesky factors (k, D, D), or if those are diagonal, deviations (k, D)."""


@record(saved_as="gaussian_mixture.Run")
class Run:
    """One restart."""

    components: Components
    loss: Array
    """Before the last step, in the problem's own units."""
    converged: Array


@record(saved_as="gaussian_mixture.GaussianMixture")
class GaussianMixture(Named):
    """The result of `fit`.

    Attributes:
        labels: (n,) each row's most probable component.
        weights: (k,) the components' shares, which sum to 1.
        means: (k, D)
        covariances: (k, D, D) if full, (D, D) if tied, (k, D) if diagonal, and (k,) if spherical.
        loss: Minus the rows' weighted mean log density.
        n_iter: The steps taken.
        converged: Whether the run has settled.
        status: What went wrong, if anything.
        feature_names: The columns' names, if the rows came as a frame; otherwise None.
    """

    labels: Array
    weights: Array
    means: Array
    covariances: Array
    loss: Array
    n_iter: Array
    converged: Array
    status: Status
    _factors: Array = outcome()
    _units: Array
    _covariance: str = static()

    @property
    def _n_columns(self) -> int:
        return self.means.shape[1]
