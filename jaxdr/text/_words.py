"""From documents to their words and n-grams."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from jaxdr._core import checks
from jaxdr.text._spelling import Spelling

Tokenizer: TypeAlias = Callable[[str], Iterable[str]]


class Analyzer:
    """From a document to its n-grams, over the words that are no stop words."""

    def __init__(
        self,
        tokenizer: Tokenizer | None,
        spelling: Spelling,
        stop_words: Iterable[str],
        ngram_range: tuple[int, int],
    ) -> None:
        self._tokenizer, self._spelling, self._ngram_range = tokenizer, spelling, ngram_range
        self._whole = {spelling.key(spelling.word(word)) for word in stop_words}
        parts = (part for word in stop_words for part in self._split(word, repr(word)))
        self._cut = self._whole | set(map(spelling.key, parts))

    def __call__(self, text: object, name: str = "A document") -> list[str]:
        spelling = self._spelling
        if isinstance(text, str):
            words, unwanted = self._split(text, name), self._cut
        else:
            tokens = as_tokens(text, name, "a string or a list of strings")
            words, unwanted = list(map(spelling.word, tokens)), self._whole
        if unwanted:
            words = [w for w in words if (w if w.isascii() else spelling.key(w)) not in unwanted]
        return words if self._ngram_range == (1, 1) else _ngrams(words, *self._ngram_range)

    def of_each(self, texts: Any) -> Iterator[list[str]]:
        """Each document's n-grams. `texts` is read once."""
        check_collection(texts)
        return (self(text, f"texts[{index}]") for index, text in enumerate(texts))

    def _split(self, text: str, name: str) -> list[str]:
        if self._tokenizer is None:
            return self._spelling.words(text)
        tokens = self._tokenizer(self._spelling.plain(text))
        tokens = as_tokens(tokens, f"The tokenizer's result for {name}")
        return list(map(self._spelling.word, tokens))


def _ngrams(words: list[str], least: int, most: int) -> list[str]:
    sizes = range(least, min(most, len(words)) + 1)
    return [" ".join(words[i : i + n]) for n in sizes for i in range(len(words) - n + 1)]


def as_tokens(tokens: object, name: str, expected: str = "a list of strings") -> list[str]:
    """A user's collection of words."""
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
    return list(map(str, words))


def check_collection(texts: object) -> None:
    """Refuse what would be read as documents, but holds none."""
    if isinstance(texts, str | bytes):
        raise TypeError("texts is one string, but must hold many documents. Pass [text].")
    if not isinstance(texts, Mapping):
        checks.refuse_container(texts, "texts")
    if hasattr(texts, "columns") or isinstance(texts, Mapping):
        raise TypeError(
            f"texts is a {type(texts).__name__}, but must hold only the documents. Pass one "
            "column of a table, or the values() of a dict."
        )
    if hasattr(texts, "dtype") and not checks.is_concrete(texts):
        raise TypeError("Text cannot be traced. Build the corpus outside jit, and pass its counts.")
    if not isinstance(texts, Iterable):
        raise TypeError(f"texts must be an iterable of documents, but is {texts!r:.60}.")
