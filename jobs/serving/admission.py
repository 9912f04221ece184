"""Admission control: the error that a client gets, and the bounds on what the server holds at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from model.errors import UserError


class RequestError(UserError):
    """The client gets this status, and the message as LibreTranslate's {"error": ...}."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


class AdmissionLimit:
    """A bound on how much is admitted at once. For use from one event loop."""

    def __init__(self, size: int) -> None:
        self.size, self.held = size, 0

    @contextmanager
    def admit(self, amount: int) -> Iterator[None]:
        if self.held + amount > self.size:
            raise RequestError("The server's queue is full. Try again shortly.", HTTPStatus.TOO_MANY_REQUESTS)
        self.held += amount
        try:
            yield
        finally:
            self.held -= amount
