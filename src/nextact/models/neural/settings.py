"""A neural model's settings: its annotated class attributes, which become its constructor."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import wraps
from numbers import Integral, Real
from os import PathLike
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Union, dataclass_transform, get_args, get_origin

from nextact import limits
from nextact.errors import InputError, unknown


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
class Configured:
    """Makes each subclass a dataclass whose keyword arguments are checked against their types.

    `paper` holds the published settings, which `preset="paper"` uses for any that are not given.
    """

    paper: ClassVar[Mapping[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        assign = dataclass(kw_only=True, eq=False, repr=False)(cls).__init__
        kinds = {setting.name: setting.type for setting in fields(cls) if setting.init}  # type: ignore[arg-type]

        @wraps(assign)
        def construct(self: Configured, **given: Any) -> None:
            for name, value in given.items():
                if name not in kinds:
                    raise unknown(f"setting of {cls.__name__}", name, kinds)
                if not _admits(kinds[name], value):
                    raise InputError(f"{name} is {value!r}. Give {_describe(kinds[name])}.")
            assign(self, **{**(self.paper if given.get("preset") else {}), **given})

        cls.__init__ = construct  # type: ignore[method-assign,assignment]


class TrainingSettings(Configured):
    """How any network is trained. A method adds its own settings and may change these defaults.

    Attributes:
        epochs: The most epochs of a stage.
        epoch_size: Examples drawn in an epoch; None is one pass over them all.
        batch_size: Examples in a step, over all processes together.
        warmup: The share of steps over which the rate rises, before its cosine decay.
        clip: The largest norm of a gradient; 0 for no limit.
        average: The decay of a moving average of the weights, which is kept in their place.
        validation: The share of episodes, at most half, held out to choose the best epoch; 0 keeps
            the last. None is a tenth, if there are `enough_to_hold_out`.
        patience: Stop after this many epochs without a better held-out loss.
        precision: "auto" mixes in bfloat16 where that is faster.
        device: "auto", or a torch device such as "cpu", "cuda:1" or "mps".
        checkpoints: A folder in which each run keeps its progress, and from which it resumes.
        log: A file to which each epoch's losses are added, one JSON object a line.
    """

    epochs: int = 30
    epoch_size: int | None = None
    batch_size: int = 64
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    optimiser: Literal["adamw", "sgd"] = "adamw"
    warmup: float = 0.05
    clip: float = 1.0
    average: float = 0.0
    validation: float | None = None
    patience: int = 10
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    seed: int = 0
    preset: Literal["paper"] | None = None
    device: str = "auto"
    checkpoints: str | PathLike[str] | None = None
    log: str | PathLike[str] | None = None

    # With fewer episodes, a tenth of them is too few to tell a better epoch from a worse.
    enough_to_hold_out: ClassVar[int] = 8
    # Wherever a model has one of these settings, it is above zero, or below one.
    positive: ClassVar[tuple[str, ...]] = (
        *("epochs", "epoch_size", "batch_size", "learning_rate", "patience"),
        *("width", "layers", "heads", "queries", "samples", "rows"),
    )
    shares: ClassVar[tuple[str, ...]] = ("warmup", "average", "dropout")

    def __post_init__(self) -> None:
        for name in self.positive:
            if getattr(self, name, None) == 0:
                raise InputError(f"{name} is 0. Give a number above zero.")
        for name in self.shares:
            if (share := getattr(self, name, 0) or 0) >= 1:
                raise InputError(f"{name} is {share}. Give a share from 0 to below 1.")
        if (self.validation or 0) > 0.5:
            raise InputError(f"validation is {self.validation}. Hold out a share of at most 0.5.")
        limits.SAMPLES.check(getattr(self, "samples", 0) or 0)


def _admits(kind: Any, value: object) -> bool:
    """Whether a value is of a plain annotated type. Any other type is left to the model."""
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        return any(_admits(option, value) for option in get_args(kind))
    if origin is Literal:
        return value in get_args(kind)
    if kind in (int, float):
        is_number = isinstance(value, Integral if kind is int else Real)
        return is_number and not isinstance(value, bool) and 0 <= value < math.inf  # type: ignore[operator]
    if (origin or kind) in (bool, str, NoneType, PathLike):
        return isinstance(value, origin or kind)
    return True


def _describe(kind: Any) -> str:
    origin = get_origin(kind)
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, get_args(kind)))
    if origin is Literal:
        return " or ".join(map(repr, get_args(kind)))
    return {
        int: "a whole number from 0 on",
        float: "a number from 0 on",
        bool: "true or false",
        str: "text",
        NoneType: "None",
    }.get(kind, "a path")
