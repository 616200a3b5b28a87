"""Find structure in data with pure JAX functions."""

from jaxdr._core.status import FitWarning, Status, check

__version__ = "0.1.0"

__all__ = ["FitWarning", "Status", "__version__", "check"]
