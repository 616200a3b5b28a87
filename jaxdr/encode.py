"""A mixed table as one matrix, in which each original column has the same say in a distance.

Each column becomes a block of centred numbers whose variances add up to 1. A missing number and an
unknown category become 0, which is the mean. Frames live on the host, so this runs in NumPy.
"""

from jaxdr.tables.encode import Encoding, fit, transform

__all__ = ["Encoding", "fit", "transform"]
