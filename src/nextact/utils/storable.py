"""What a model file may hold, under which tags, and how its older versions are brought up to date.

A tag is part of the file format and never changes, so a class can be moved or renamed freely. To
add, rename or drop a saved field, append a migration: that makes the next version.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

Class = TypeVar("Class", bound=type)


class SavedFormat(NamedTuple):
    """The saved form of one class: its tag, and a migration for each version after the first.

    A migration edits dictionaries in place. A dataclass's takes `fields`; a model's takes
    `settings` and `state`. The objects within them are up to date already.
    """

    tag: str
    migrations: Sequence[Callable[..., None]] = ()

    @property
    def version(self) -> int:
        return len(self.migrations) + 1

    def migrate(self, version: int, *saved: dict[str, Any]) -> None:
        """Bring what was saved as `version` up to date."""
        for migration in self.migrations[version - 1 :]:
            migration(*saved)


# A file can name these classes and no others.
STORABLE: dict[type[Any], SavedFormat] = {}


def storable(tag: str, *migrations: Callable[[dict[str, Any]], None]) -> Callable[[Class], Class]:
    """Let a dataclass be saved in a model file, field by field, under `tag`."""

    def register(cls: Class) -> Class:
        STORABLE[cls] = SavedFormat(tag, migrations)
        return cls

    return register
