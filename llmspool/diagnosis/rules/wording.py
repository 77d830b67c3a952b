"""Numbers and lists as a person would say them."""

from collections.abc import Iterable

MOST_LISTED = 5


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2g} s"
    for unit, length in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def rate(per_second: float) -> str:
    return f"{per_second:,.0f} a second" if per_second >= 10 else f"{per_second * 60:,.0f} a minute"


def listed(items: Iterable[object]) -> str:
    names = list(map(str, items))
    rest = f" and {len(names) - MOST_LISTED:,} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + rest
