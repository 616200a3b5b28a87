"""What the page and the picture of a clustered map say."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxdr._core.checks.inputs import ArrayLike


@dataclasses.dataclass(frozen=True)
class Card:
    """One cluster in words. Its colour follows its number."""

    number: int
    name: str
    size: int
    is_separate: bool | None = None
    markers: Sequence[str] = ()
    outcome: str | None = None

    def facts(self, n_rows: int) -> str:
        """Its size, and whether it is separate."""
        percent = 100 * self.size / n_rows
        share = "under 1" if percent < 1 else "over 99" if 99 < percent < 100 else round(percent)
        gap = {None: "", True: ", separate", False: ", not separate"}[self.is_separate]
        return f"{self.size:,} row{'s' * int(self.size != 1)} ({share}%){gap}"


@dataclasses.dataclass(frozen=True)
class Level:
    """One division of the rows."""

    labels: ArrayLike
    """(n,) each row's card number. A row whose number has no card is in no cluster."""
    cards: Sequence[Card]
    name: str = "cluster"
    shows_numbers: bool = True
    """False if the numbers only choose colours."""

    def heading(self, card: Card) -> str:
        is_numbered = self.shows_numbers and card.name != str(card.number)
        return f"{card.number}: {card.name}" if is_numbered else card.name

    def places(self) -> np.ndarray:
        """Each row's position in `cards`, or `len(cards)` if it has none."""
        numbers, codes = np.unique(np.asarray(self.labels), return_inverse=True)
        place_of = {card.number: place for place, card in enumerate(self.cards)}
        return np.array([place_of.get(each, len(self.cards)) for each in numbers.tolist()])[codes]

    def largest(self, count: int) -> list[int]:
        """The positions of that many of the largest cards, in the cards' order."""
        by_size = np.argsort([-card.size for card in self.cards], kind="stable")
        return sorted(by_size[:count].tolist())


@dataclasses.dataclass(frozen=True)
class Description:
    """A map with its clusters. All of its text is shown literally."""

    title: str
    summary: str
    points: ArrayLike
    """(n, 2) coordinates."""
    levels: Sequence[Level] = ()
    """From coarse to fine."""
    first_level: int = 0
    table: Any = None
    """A frame or a dict of n rows, whose columns are shown, searched and offered as colours."""
    scores: Mapping[str, ArrayLike] = dataclasses.field(default_factory=dict)
    """Further (n,) numbers to colour by. NaN marks a row that was not scored."""
