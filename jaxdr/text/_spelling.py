"""What a word is, and which spellings are one word."""

import re
import unicodedata

from jaxdr._core import record, static, unicode_pattern

_ASCII_WORD = re.compile(r"\w\w+", re.ASCII)
_FOLLOWS = r"""
    [\w\p{N}\p{Word_Break=Format}]  # Unicode's own class, with marks and joiners
    | (?<=[lL]) · (?=[lL])  # Catalan
    | (?<=\p{Cyrillic}) ['’] (?=[яюєїЯЮЄЇ])  # Ukrainian
    | (?<=\p{Hebrew}) [׳״'"] (?=\p{Hebrew})
"""
_WORD = rf"(?x) [\p{{L}}\p{{N}}_] (?:{_FOLLOWS})+ | \p{{Lo}}"
"""One letter alone is a word only in a script without case, such as Chinese."""
_FOLDED = r"[^\p{No}µ]+"
"""x² is not x2."""
_UNSEEN = r"(?V1)[\p{Default_Ignorable_Code_Point}\N{ARABIC TATWEEL}--\p{Join_Control}]|\u200c+$"
_SAME_MARKS = str.maketrans("’׳״", "''\"")


@record(saved_as="corpus.Spelling")
class Spelling:
    """The steps that text, tokens and stop words all pass through."""

    lowercase: bool = static()
    language: str | None = static()
    is_version_1: bool = static(default=False)
    """A corpus from a file of that format goes on cutting words as it learned them."""

    def plain(self, text: str) -> str:
        """Lowercased, and with accents composed."""
        if self.lowercase and not self.is_version_1:
            text = unicodedata.normalize("NFC", text)
            text = text.replace("I", "ı") if self.language in ("tr", "az") else text
            text = text.replace("İ", "i")
        return unicodedata.normalize("NFC", text.lower() if self.lowercase else text)

    def words(self, text: str) -> list[str]:
        """Those of a document."""
        text = self.plain(text)
        if text.isascii():
            return _ASCII_WORD.findall(text)
        if self.is_version_1:
            return unicode_pattern(r"[\p{L}\p{N}_][\p{L}\p{N}_\p{M}]+").findall(text)
        words = (
            word if word.isascii() else self.word(word)
            for word in unicode_pattern(_WORD).findall(text)
        )
        return [word for word in words if word[1:] or not word.isascii()]

    def word(self, token: str) -> str:
        """Without ligatures, wide forms, or characters that are never seen."""
        if token.isascii() or self.is_version_1:
            return self.plain(token)
        token = unicode_pattern(_FOLDED).sub(
            lambda run: unicodedata.normalize("NFKC", run[0]), token
        )
        return self.plain(unicode_pattern(_UNSEEN).sub("", token)).translate(_SAME_MARKS)

    def key(self, word: str) -> str:
        """What the words that differ only by case share, such as Straße and STRASSE."""
        folds = self.lowercase and not (self.is_version_1 or word.isascii())
        return unicodedata.normalize("NFC", word.casefold()) if folds else word


def as_spelling(lowercase: object, language: object) -> Spelling:
    """The spelling for a user's settings."""
    if not (language is None or (isinstance(language, str) and len(language) == 2)):
        raise ValueError(
            f'language must be a code of two letters, such as "tr", but is {language!r}.'
        )
    return Spelling(bool(lowercase), language and language.lower())
