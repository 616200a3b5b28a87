"""The names of the columns that a model was fitted on."""

import copy
from collections.abc import Hashable
from typing import TypeVar

from jaxdr._core.values.records import marked_fields, record, results_of, static

T = TypeVar("T")


@record
class Named:
    """A record whose `feature_names` a public call sets. No compiled program sees them."""

    feature_names: tuple[Hashable, ...] | None = static(default=None, kw_only=True)

    def _shown(self, fields: list[str]) -> list[str]:
        """For the repr: the names come last, if there are any."""
        return fields[1:] + fields[:1] * bool(self.feature_names)


def named(result: T, names: tuple[Hashable, ...] | None) -> T:
    """`result` and the models in it with these names, if it can hold them."""
    if not isinstance(result, Named) or result.feature_names is names:
        return result
    parts = {name: named(part, names) for name, part in results_of(result).items()}
    renamed = copy.copy(result)
    vars(renamed).update(parts, feature_names=names)
    return renamed


def as_argument(value: T) -> T:
    """`value` without the names and the fields `aside`, so that other ones compile nothing."""
    if isinstance(value, Named) and (unread := marked_fields(value, "is_aside")):
        value = copy.copy(value)
        vars(value).update(dict.fromkeys(unread))
    return named(value, None)
