"""The choices that settle how a file of labels is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_args

from nextact.errors import InputError, option, option_name, unknown

if TYPE_CHECKING:
    from nextact.utils.files import PathLike

Unit = Literal["ms", "s", "min", "h", "days"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Decimal = Literal["point", "comma"]


@dataclass(frozen=True)
class ReadSettings:
    """The options of `nextact.read`, which describes them."""

    columns: Mapping[str, Any] = field(default_factory=dict)
    fps: float | None = None
    unit: Unit | None = None
    decimal: Decimal | None = None
    date_order: DateOrder | None = None
    until_next: bool | None = None
    tier: str | Sequence[str] = ()
    subject: str | Sequence[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    day_starts: str | float | None = None
    context: str | Sequence[str] = ()
    attributes: "PathLike | Any" = None
    skip_bad_rows: bool = False
    timezone: str | None = None
    # Columns of context that are read where a table has them, as those of a saved model are.
    optional_context: Sequence[str] = ()

    def __post_init__(self) -> None:
        # A column's number may come as an int.
        vars(self)["columns"] = {r: "" if c is None else str(c) for r, c in self.columns.items()}
        if self.fps is not None:
            check_rate(self.fps, option_name("fps"))
        for name, kind in (("unit", Unit), ("decimal", Decimal), ("date_order", DateOrder)):
            if getattr(self, name) not in (None, *get_args(kind)):
                raise unknown(name, getattr(self, name), get_args(kind))

    @property
    def plain_unit(self) -> str:
        """What plain numbers count, where their header does not say."""
        return self.unit or ("frames" if self.fps else "s")

    @property
    def context_names(self) -> list[str]:
        """Every column of context that is asked for."""
        named = [self.context] if isinstance(self.context, str) else self.context
        return list(dict.fromkeys([*map(str, named), *self.optional_context]))

    def remedy(self, *, by_option: str, by_editing: str) -> str:
        """Of two ways to settle how a file is read, the one that a message should offer."""
        return by_option

    def needed_fps(self, source: object, reason: str) -> float:
        """The frame rate, or an error that says for what `reason` the `source` needs one."""
        if self.fps is None:
            remedy = f"Give the frame rate with {option('fps')}, as in {option('fps', 30)}."
            raise InputError(f"{source} {reason}. {remedy}")
        return self.fps


class FixedSettings(ReadSettings):
    """For a file that the options of `nextact.read` do not reach, such as a sensor table.

    A frame rate may be given, but then only what is written as frames counts frames.
    """

    plain_unit = "s"

    def remedy(self, *, by_option: str, by_editing: str) -> str:
        return by_editing


def check_rate(rate: float, name: str) -> None:
    """Refuse a rate that is not above zero. The error calls it `name`."""
    if not (math.isfinite(rate) and rate > 0):
        raise InputError(f"{name} is {rate}. Give a number above zero.")
