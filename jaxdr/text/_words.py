"""From documents to their words and n-grams."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from jaxdr._core import checks
from jaxdr.text._spelling import Spelling

Tokenizer: TypeAlias = Callable[[str], Iterable[str]]


def terms_of(
    texts: Any,
    tokenizer: Tokenizer | None,
    spelling: Spelling,
    stop_words: Iterable[str],
    ngram_range: tuple[int, int],
) -> Iterator[list[str]]:
    """Each document's n-grams, over the words that are no stop words. `texts` is read once."""

    def split(text: str, name: str) -> list[str]:
        if tokenizer is None:
            return spelling.words(text)
        tokens = as_tokens(tokenizer(spelling.plain(text)), f"The tokenizer's result for {name}")
        return list(map(spelling.word, tokens))

    _check_collection(texts)
    whole = {spelling.key(spelling.word(word)) for word in stop_words}
    cut = whole | {spelling.key(part) for word in stop_words for part in split(word, repr(word))}
    for index, text in enumerate(texts):
        if isinstance(text, str):
            words, unwanted = split(text, f"texts[{index}]"), cut
        else:
            tokens = as_tokens(text, f"texts[{index}]", "a string or a list of strings")
            words, unwanted = list(map(spelling.word, tokens)), whole
        if unwanted:
            words = [w for w in words if (w if w.isascii() else spelling.key(w)) not in unwanted]
        yield words if ngram_range == (1, 1) else _ngrams(words, *ngram_range)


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


def _check_collection(texts: object) -> None:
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
