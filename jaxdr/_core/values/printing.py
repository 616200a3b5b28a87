"""Users' text, made safe to show in a table or a picture."""

import functools
import unicodedata
from typing import Any

# Controls, lone surrogates and line breaks. Other format characters, such as joiners, are spelling.
_UNSHOWN_CATEGORIES = "Cc", "Cs", "Zl", "Zp"
_DIRECTION_CONTROLS = "LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"


def printable(text: object) -> str:
    """One line of text, in which each control character is written as its escape."""
    return "".join(ascii(each)[1:-1] if _is_control(each) else each for each in str(text))


def shown_width(text: str) -> int:
    """The cells that `printable` text takes in a terminal."""
    spaced = [each for each in text if unicodedata.category(each) not in ("Mn", "Me", "Cf")]
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in spaced)


def _is_control(character: str) -> bool:
    return (
        unicodedata.category(character) in _UNSHOWN_CATEGORIES
        or unicodedata.bidirectional(character) in _DIRECTION_CONTROLS
    )


@functools.cache
def unicode_pattern(source: str) -> Any:
    """A regular expression that may use Unicode's properties."""
    import regex  # here, to keep `import jaxdr` quick

    return regex.compile(source)
