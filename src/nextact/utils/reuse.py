"""Letting the fits of one evaluation share the work that they have in common."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

Value = TypeVar("Value")
_KEPT: ContextVar[dict[Hashable, Any] | None] = ContextVar("kept", default=None)


@contextmanager
def reusing(kept: dict[Hashable, Any] | None = None) -> Iterator[None]:
    """Within this, `reused` keeps its values: in `kept`, or until the outermost of these ends."""
    token = _KEPT.set(next(each for each in (kept, _KEPT.get(), {}) if each is not None))
    try:
        yield
    finally:
        _KEPT.reset(token)


def digest_of(*arrays: ArrayLike) -> bytes:
    """A key that differs if any of the `arrays` does."""
    digest = sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(array.ravel().data)
    return digest.digest()


def reused(inputs: Sequence[ArrayLike], compute: Callable[[], Value]) -> Value:
    """What `compute` gives, which must depend on the `inputs` alone and never be changed."""
    if (kept := _KEPT.get()) is None:
        return compute()
    if (key := digest_of(*inputs)) not in kept:
        kept[key] = compute()
    value: Value = kept[key]
    return value
