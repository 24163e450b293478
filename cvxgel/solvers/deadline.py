"""The time left to a solve. Each thread has its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import perf_counter

_DEADLINE = ContextVar("deadline", default=inf)

OUT_OF_TIME = "the time limit was reached"


@contextmanager
def within(seconds: float | None) -> Iterator[None]:
    """Give the enclosed work so many seconds, or no limit."""
    token = _DEADLINE.set(
        min(_DEADLINE.get(), inf if seconds is None else perf_counter() + seconds)
    )
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def time_left() -> float:
    """In seconds: 0 once the limit is past, and inf if there is none."""
    deadline = _DEADLINE.get()
    return inf if deadline == inf else max(0.0, deadline - perf_counter())
