"""Finds e-mail addresses, and phone, card and ID numbers, in text. Every pattern takes linear time.

Word boundaries are those of Latin letters, because Chinese and Japanese put no space around a number.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

from stdnum import iban, luhn, verhoeff
from stdnum.es import nif

Span = tuple[int, int]
Finder = Callable[[str], Iterator[Span]]

_LETTER = r"A-Za-z0-9\u00c0-\u052f"
_LOCAL = rf"[{_LETTER}._%+'-]"
_UNSPACED = r"[^\W\x00-\u052f]"
_EMAIL = re.compile(
    rf"(?:(?<!{_LOCAL}){_LOCAL}++|(?<!{_UNSPACED}){_UNSPACED}++|\"[^\"@\n]{{1,64}}\")[@＠]"
    rf"(?:[{_LETTER}-]++(?:\.[{_LETTER}-]++)++|[\w-]++(?:\.[\w-]++)++)"
)
_GAP = r"[ \u00a0\u202f\u3000.\u2010-\u2015\uff0d-]"
_NUMBER = re.compile(rf"[+＋]?[(（]?\d++(?:(?:{_GAP}|[()（）/]){{1,3}}+\d++)*+")
_FRACTION = re.compile(r"\d{1,3}\.\d+")
_DECIMAL = re.compile(r"\d{1,6}\.\d{1,3}|\d{1,2}\.\d+")  # Tables are full of them, and the library is slow.
_DIGITS = re.compile(r"\d+")
_MARGIN = 64  # No match reaches further from its digits. An IBAN comes closest.
_CLUSTER = re.compile(rf"\d++(?:\D{{1,{2 * _MARGIN}}}+\d++)*+")
_NOT_PHONES = re.compile(
    r"(?<![\d+])(?<!\d[./-])(?:(?:19|20)\d\d[./-][01]?\d[./-][0-3]?\d|[0-3]?\d[./-][0-3]?\d[./-](?:19|20)\d\d"
    r"|\d{1,3}(?:\.\d{1,3}){3}|[0-2]?\d:[0-5]\d(?::[0-5]\d(?:[.,]\d++)?)?"
    r"|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})(?!\d|[./-]\d)"
)
# Written as only phone numbers are, whether or not such a number is in service.
_PHONE_SHAPES = re.compile(
    rf"[+＋]\(?[^\D0](?:(?:{_GAP}|[()/]){{0,3}}\d){{6,14}}\d*"
    rf"|(?<!\d)(?:1{_GAP})?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}(?!\d)"
    rf"|(?<![\d.])\(?0\d{{1,4}}(?:{_GAP}|[)/]){{1,3}}\d(?:{_GAP}?\d){{5,9}}(?!\d)"
)
# Its end would be taken for an IP address.
_PAIRS_ABROAD = re.compile(r"\+[1-9]\d{0,2}(?: \d{1,4})? \d\d(?:\.\d\d){3}(?![\d.]\d)")
_CARD_SHAPE = re.compile(rf"(?<!\d)\d{{4}}({_GAP})\d{{4}}\1\d{{4}}\1\d{{4}}(?!\d)")
_CARD_IN_CELLS = re.compile(r"(?<!\d)(?=([2-6]\d{3}\t(?:\d{4}\t\d{4}\t\d{4}|\d{6}\t\d{5}))(?!\d))")
_PHONE_LABEL = re.compile(r"(?:tel|ph|phone|mob|mobile|cell|fax|call|whatsapp)\Z", re.IGNORECASE)
_IDS: list[tuple[str, Callable[[str], bool]]] = [
    (rf"\d{{3}}{_GAP}\d\d{_GAP}\d{{4}}", bool),  # United States
    (r"\d{6} ?(?:19|20)\d\d[01]\d[0-3]\d ?\d{3}[\dXx]", bool),  # China
    (r"(?:[A-Z]{2}(?: ?\d\d){3} ?[A-D]|[a-z]{2}\d{6}[a-d])", bool),  # United Kingdom
    (r"\d{3}\.\d{3}\.\d{3}-\d\d", bool),  # Brazil
    (r"[2-9]\d{3}[ -]?\d{4}[ -]?\d{4}", lambda found: verhoeff.is_valid(_digits_of(found))),  # India
    (r"[XYZ\d]\d{7}-?[A-Z]", nif.is_valid),  # Spain
]
_ID_PATTERNS = [(re.compile(rf"(?<![A-Za-z\d]){shape}(?![A-Za-z\d])"), check) for shape, check in _IDS]
_IBAN = re.compile(r"(?<![A-Za-z\d])(?=([A-Za-z]{2}\d\d(?:[ \u00a0\u202f-]?[A-Za-z\d]){11,30}))")


def find(text: str, kinds: Sequence[str], phone_regions: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    """Spans, each with its kind. Most of a text is far from any digit, and is searched only for addresses."""
    finders: dict[str, Finder] = {"email": _emails, "card": _cards, "id": _ids, "iban": _ibans}
    finders["phone"] = partial(_phones, tuple(phone_regions))
    near_digits = [(max(each.start() - _MARGIN, 0), each.end() + _MARGIN) for each in _CLUSTER.finditer(text)]
    for kind in kinds:
        for start, end in [(0, len(text))] if kind == "email" else near_digits:
            yield from ((start + first, start + last, kind) for first, last in finders[kind](text[start:end]))


def _digits_of(text: str) -> str:
    return "".join(str(int(each)) for each in text if each.isdecimal())


def _emails(text: str) -> Iterator[Span]:
    if "@" in text or "＠" in text:
        yield from (match.span() for match in _EMAIL.finditer(text) if not match[0].rpartition(".")[2].isdigit())


def _cards(text: str) -> Iterator[Span]:
    """Among the groups of a longer run too, as when the expiry date follows."""
    if "\t" in text:  # Any other run of cells is more likely a table.
        yield from (each.span(1) for each in _CARD_IN_CELLS.finditer(text) if luhn.is_valid(_digits_of(each[1])))
    for number in _NUMBER.finditer(text):
        if len(number[0]) < 13 or _FRACTION.fullmatch(number[0]):
            continue
        yield from (match.span() for match in _CARD_SHAPE.finditer(text, *number.span()))
        recent: list[tuple[int, str]] = []  # Where each possible card starts, and its digits so far.
        for group in _DIGITS.finditer(text, *number.span()):
            more = _digits_of(group[0][:20])
            begun = [(group.start(), "")] if len(more) >= 4 and more[0] in "23456" else []
            recent = [(start, digits + more) for start, digits in recent + begun if len(digits + more) <= 19]
            yield from ((start, group.end()) for start, digits in recent if len(digits) >= 13 and luhn.is_valid(digits))


def _phones(regions: tuple[str, ...], text: str) -> Iterator[Span]:
    yield from (match.span() for match in _PAIRS_ABROAD.finditer(text))
    text = _NOT_PHONES.sub(lambda match: "x" * len(match[0]), text)
    for number in _NUMBER.finditer(text):
        if len(number[0]) < 7 or _DECIMAL.fullmatch(number[0]):
            continue
        start, end = number.span()
        yield from (match.span() for match in _PHONE_SHAPES.finditer(text, start, end))
        # With its neighbours, by which the library knows a part of a word or a price.
        before = start if _PHONE_LABEL.search(text, max(start - 8, 0), start) else max(start - 1, 0)
        around = text[before : end + 1]
        found = (_dialable_cached if len(around) < 40 else _dialable)(around, regions)
        yield from ((before + first, before + last) for first, last in found)


def _dialable(text: str, regions: tuple[str, ...]) -> list[Span]:
    from phonenumbers import PhoneNumberMatcher

    return [
        (each.start, each.end) for region in regions for each in PhoneNumberMatcher(text, region, max_tries=sys.maxsize)
    ]


_dialable_cached = lru_cache(maxsize=4096)(_dialable)


def _ids(text: str) -> Iterator[Span]:
    for pattern, check in _ID_PATTERNS:
        yield from (match.span() for match in pattern.finditer(text) if check(match[0]))


def _ibans(text: str) -> Iterator[Span]:
    """The pattern may take in the words that follow."""
    for match in _IBAN.finditer(text):
        start, end = match.span(1)
        ends = (each for each in range(end, start + 14, -1) if each == end or not text[each].isalnum())
        if last := next((each for each in ends if _is_iban(text[start:each])), None):
            yield start, last


def _is_iban(text: str) -> bool:
    return bool(iban.is_valid("".join(filter(str.isalnum, text)), check_country=False))
