"""Keeping small matrix products on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads gain nothing on products this small, and wait on each other if a core is busy."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield
