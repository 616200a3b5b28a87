"""The names of the columns that a model was fitted on."""

from collections.abc import Hashable
from typing import Any, TypeVar, cast

from jaxdr._core.values.records import marked_fields, record, results_of, static, with_fields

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
    return with_fields(result, **parts, feature_names=names)


def as_argument(value: T) -> T:
    """`value` without the names and the fields `aside`, so that other ones compile nothing."""
    if not isinstance(value, Named):
        return value
    unread = marked_fields(cast(Any, type(value)), "is_aside")
    return named(with_fields(value, **dict.fromkeys(unread)) if unread else value, None)
