"""From one document to its words."""

import functools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from jaxdr._core.values.tracing import is_concrete

Tokenizer: TypeAlias = Callable[[str], Iterable[str]]

_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)


def normalize(text: str, lowercase: bool) -> str:
    """One spelling for an accented letter, whether it came composed or decomposed."""
    return unicodedata.normalize("NFC", text.lower() if lowercase else text)


def words_of(texts: Any, tokenizer: Tokenizer | None, lowercase: bool) -> Iterator[list[str]]:
    """Each document's words. `texts` is read once."""
    _check_collection(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            yield as_words(text, f"texts[{index}]", lowercase, "a string or a list of strings")
        elif tokenizer is not None:
            tokens = tokenizer(normalize(text, lowercase))
            yield as_words(tokens, f"The tokenizer's result for texts[{index}]", lowercase)
        else:
            text = normalize(text, lowercase)
            yield (_ASCII_WORD if text.isascii() else _unicode_word()).findall(text)


def as_words(
    tokens: Any, name: str, lowercase: bool, expected: str = "a list of strings"
) -> list[str]:
    """A user's collection of words, normalised as documents are."""
    if isinstance(tokens, str | bytes | Mapping) or not isinstance(tokens, Iterable):
        remedy = ""
        if isinstance(tokens, bytes):
            remedy = " Decode it first."
        elif tokens is None or isinstance(tokens, float) or type(tokens).__name__ == "NAType":
            remedy = ' Drop missing documents, or replace them with "".'
        raise TypeError(f"{name} must be {expected}, but is {tokens!r:.60}.{remedy}")
    words = list(tokens)
    for word in words:
        if not isinstance(word, str):
            raise TypeError(f"{name} must be {expected}, but holds {word!r:.60}.")
    return [normalize(str(word), lowercase) for word in words]


def _check_collection(texts: Any) -> None:
    if isinstance(texts, str | bytes):
        raise TypeError("texts is one string, but must hold many documents. Pass [text].")
    if hasattr(texts, "columns") or isinstance(texts, Mapping):
        raise TypeError(
            f"texts is a {type(texts).__name__}, but must hold only the documents. Pass one "
            "column of a table, or the values() of a dict."
        )
    if hasattr(texts, "dtype") and not is_concrete(texts):
        raise TypeError("Text cannot be traced. Build the corpus outside jit, and pass its counts.")
    if not isinstance(texts, Iterable):
        raise TypeError(f"texts must be an iterable of documents, but is {texts!r:.60}.")


@functools.cache
def _unicode_word() -> re.Pattern[str]:
    # `\w` leaves out combining marks, and so would cut Hindi or Tamil words at every vowel sign.
    marks = (char for char in map(chr, range(0x20000)) if unicodedata.category(char)[0] == "M")
    return re.compile(rf"\w[\w{''.join(marks)}]+")
