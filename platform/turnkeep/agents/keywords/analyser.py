"""Turns text in any language into index terms, choosing its method by script alone."""

import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import Stemmer

from turnkeep.agents.keywords.vocabulary import ENGLISH, IRREGULAR

PREFIX_LETTERS = 4
MAX_WORD_LETTERS = 32
LOOSE = "~"
"""Starts a term that only hints at a word: a prefix, a spelling or a single character."""

_HAN = "\u3005\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_KANA_AND_HANGUL = "\u3041-\u3096\u30a1-\u30fa\u30fc\uac00-\ud7a3"
_THAI_TO_KHMER = "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"
_UNSPACED = _HAN + _KANA_AND_HANGUL + _THAI_TO_KHMER
# `\w` leaves out combining marks, which are the vowels of Indic scripts.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x1E00)) if unicodedata.category(c)[0] == "M")
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(
    rf"[{_UNSPACED}]+|{_LETTER}+(?:(?:(?![{_UNSPACED}])[{_MARKS}]|'(?={_LETTER})){_LETTER}*)*"
)
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:'[a-z0-9]+)*")
# Often written in one piece, and so indexed that way too: e-mail, Wi-Fi, 1,000.
_PARTED = re.compile(r"\b(?:[a-z]{1,2}-[a-z]{2,}|(?<!,)[0-9]{1,3}(?:,[0-9]{3})+)\b")
is_unspaced = re.compile(f"[{_UNSPACED}]").match
_is_alphabetic = re.compile(f"[{_THAI_TO_KHMER}]").match
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
lone_characters = re.compile(f"(?<![{_HAN}])[{_HAN}](?![{_HAN}])").findall

# Soft hyphens, joiners, the Arabic stretch, and the optional vowels of Hebrew and Arabic.
_UNWRITTEN = re.compile("[\u00ad\u200c\u200d\u2060\u0640\u0591-\u05bd\u064b-\u0652\u0670]")
# Two ways of typing one thing.
_RESPELLINGS = (
    (re.compile("i\u0307"), "i"),  # The Turkish capital keeps its dot when it is folded.
    (re.compile("(?<=[st])\u0327"), "\u0326"),  # Romanian, with a cedilla for the comma.
    (re.compile("\u0901|[ङञणन]\u094d(?=[क-घच-झट-ढत-ध])|म\u094d(?=[प-भ])"), "\u0902"),  # Nasals.
    (re.compile("\u0e4d([\u0e48-\u0e4b])"), "\\1\u0e4d"),  # A Thai tone, after its vowel.
    # Hebrew and Arabic join prepositions to numbers.
    (re.compile(r"(?<=[\u05d0-\u05ea\u0621-\u0655])(?=\d)|(?<=\d)(?=[\u0621-\u064a])"), " "),
)
_ACCENTS = re.compile("[\u0300-\u036f\u0653-\u0655\u093c]")
_PLAIN_LETTERS = str.maketrans(
    {"ı": "i", "đ": "d", "ð": "d", "ø": "o", "ł": "l", "æ": "ae", "œ": "oe", "ς": "σ"}
    | {"ى": "ي", "ی": "ي", "ک": "ك", "ة": "ه"}
)
_STEMMER_OF_SCRIPT = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "LATIN": "english",
    "TAMIL": "tamil",
}
STOP_WORDS = frozenset(ENGLISH.split())
_REGULAR = {
    form: word
    for word, _, forms in (entry.partition(":") for entry in IRREGULAR.split())
    for form in forms.split(",")
}
_ARABIC_ARTICLE = re.compile("^و?(?:[بفك]?ال|لل)(?=..)")
_is_syllable = re.compile("[^aeiouy]*[aeiouy]+[^aeiouy]*").fullmatch
_stemmers = threading.local()  # A stemmer keeps state while it works.


def analyse(text: str) -> Counter[str]:
    """How often each term occurs. No term holds white space."""
    return Counter(chain.from_iterable(map(terms_of, words(text))))


def words(text: str) -> list[str]:
    """Lower-case words. A run of an unspaced script counts as one."""
    text = _normalised(text)
    found = (_ASCII_WORD if text.isascii() else _WORD).findall(text)
    return found + [re.sub("[-,]", "", parted) for parted in _PARTED.findall(text)]


def _normalised(text: str) -> str:
    if text.isascii():
        return text.lower()
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    text = _UNWRITTEN.sub("", unicodedata.normalize("NFD", text))
    for spelling, usual in _RESPELLINGS:
        text = spelling.sub(usual, text)
    return unicodedata.normalize("NFC", text)


def terms_of(word: str) -> tuple[str, ...]:
    if not word.isascii() and is_unspaced(word):
        return tuple(_grams(word))
    return _spaced_terms(word[:MAX_WORD_LETTERS])


def fold(word: str) -> str:
    """Without accents."""
    if word.isascii():
        return word
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", word)).translate(_PLAIN_LETTERS)
    digits = (str(unicodedata.decimal(letter, letter)) for letter in bare)
    return unicodedata.normalize("NFC", "".join(digits))


def _grams(run: str) -> Iterator[str]:
    """Overlapping pieces about the size of a word, and smaller ones as hints."""
    size = 3 if _is_alphabetic(run) else 2
    yield from _pieces(run, min(size, len(run)))
    hints = _pieces(run, 2) if size == 3 else _HAN_CHARACTER.findall(run)
    yield from (LOOSE + hint for hint in hints)


def _pieces(run: str, size: int) -> list[str]:
    return [run[start : start + size] for start in range(len(run) - size + 1)]


@lru_cache(maxsize=50_000)
def _spaced_terms(word: str) -> tuple[str, ...]:
    if word in STOP_WORDS:
        return ()
    if "'" in word:  # Possessives, elisions and Turkish suffixes: the longer parts are the words.
        parts = [part for part in word.split("'") if len(part) > 1]
        return tuple(chain.from_iterable(map(_spaced_terms, parts)))
    word = _REGULAR.get(word, word)
    plain = fold(word)
    if any(map(str.isdigit, plain)):
        return (plain,)
    if not plain:
        return ()
    script = unicodedata.name(word[0], "").partition(" ")[0]
    stem = fold(_stem(plain if script == "LATIN" else word, script)) or plain
    return stem, *(LOOSE + hint for hint in _hints(word, plain, script))


def _hints(word: str, plain: str, script: str) -> list[str]:
    """What the forms of a word share, for the languages that its script's stemmer does not know."""
    if script in ("ARABIC", "HEBREW"):  # These inflect at both ends.
        bare = _ARABIC_ARTICLE.sub("", plain)
        return _pieces(bare, min(3, len(bare)))
    if (
        script == "LATIN"
        and word != plain
        and (len(plain) <= PREFIX_LETTERS or _is_syllable(plain))
    ):
        # In short words, as in all of Vietnamese, the accents are much of the meaning.
        return [plain[:PREFIX_LETTERS], word]
    return [plain[:PREFIX_LETTERS]]


def _stem(word: str, script: str) -> str:
    language = _STEMMER_OF_SCRIPT.get(script)
    if language is None:
        return word
    if not hasattr(_stemmers, language):
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))
    return str(getattr(_stemmers, language).stemWord(word))
