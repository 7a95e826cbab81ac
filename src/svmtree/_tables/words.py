"""Split free text into words. Saved vocabularies depend on these rules: only add to them."""

import re
import unicodedata

from svmtree._utils.arrays import take_evenly

# Chinese, Japanese and Thai put no spaces between words, so there each character is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # Parts of letters.
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[{_MARKS}])+")
_PLAIN_WORD = re.compile(r"\w+", re.ASCII)
# Emoji and signs that carry meaning, as in C++ or 5%, are words of their own.
_SYMBOL = "[#$%+\u00a2-\u00a5\u00b0\u20a0-\u20bf\u2190-\u2bff\U0001f000-\U0001faff]"
_WORD_OR_SYMBOL = re.compile(rf"{_WORD.pattern}|{_SYMBOL}")
_PLAIN_WORD_OR_SYMBOL = re.compile(r"\w+|[#$%+]", re.ASCII)


def words(text: str, symbols: bool = True) -> list[str]:
    """Return a text's words in lower case. Models of format 1 were trained without `symbols`."""
    if text.isascii():
        return (_PLAIN_WORD_OR_SYMBOL if symbols else _PLAIN_WORD).findall(text.lower())
    pattern = _WORD_OR_SYMBOL if symbols else _WORD
    return pattern.findall(normalize(text))


def normalize(text: str) -> str:
    """Return the form in which a text is split: Unicode's NFKC, in lower case."""
    return unicodedata.normalize("NFKC", text).lower()


def classify_characters(characters: str, symbols: bool) -> list[int]:
    """Return `SEPARATOR`, `LETTER` or `LONE` for each character, as `words` treats it."""
    pattern = _WORD_OR_SYMBOL if symbols else _WORD
    # Doubled, a separator makes no word, a letter one, and a lone character two.
    return [len(pattern.findall(character * 2)) for character in characters]


def remove_word(text: str, word: str, symbols: bool) -> str:
    """Return the normalised text without any occurrence of one of its words."""
    pattern = _WORD_OR_SYMBOL if symbols else _WORD
    return pattern.sub(lambda found: " " if found[0] == word else found[0], normalize(text))


def mean_length(texts: list[str]) -> float:
    """Return the mean number of words in a sample of the texts."""
    sample = take_evenly(texts, 300)
    return sum(len(words(text)) for text in sample) / max(1, len(sample))
