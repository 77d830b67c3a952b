"""Reasons to turn a request down, worded for whoever sent it."""

from collections.abc import Sequence
from typing import NamedTuple


class Refusal(Exception):
    pass


class FieldError(NamedTuple):
    field: str
    message: str


class Invalid(Refusal):
    def __init__(self, *errors: FieldError) -> None:
        super().__init__("; ".join(f"{field}: {message}" for field, message in errors))
        self.errors: Sequence[FieldError] = errors


class Malformed(Invalid):
    """Not even JSON."""


class TooLarge(Refusal):
    pass


class Unauthenticated(Refusal):
    pass


class Forbidden(Refusal):
    pass


class Overloaded(Refusal):
    """Worth sending again later."""


class Unavailable(Refusal):
    """Something that the request needs is away."""


class NotFound(Refusal):
    pass


class Conflict(Refusal):
    """The thing exists, but its state rules the action out."""
