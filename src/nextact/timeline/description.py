"""What a stream's rows hold and what made them, so that a model can refuse any others."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nextact.utils.storable import storable

_LOOKAHEAD = re.compile(r"(.+), seeing (\d{1,9}) rows ahead", re.S)
_ENCODER = re.compile(r"(.+) \(weights ([0-9a-f]+), preprocessing (\d+), ([\d.e-]+) Hz\)", re.S)
_COLUMNS = "the columns "

# The left, top, right and bottom.
Box = tuple[float, float, float, float]


@storable("EncoderSpec")
@dataclass(frozen=True)
class EncoderSpec:
    """Everything that decides the rows that an encoder makes of a recording.

    Attributes:
        name: The encoder's Hugging Face name, or its folder.
        weights: A digest of its weights and settings.
        preprocessing: The version of nextact's sampling, resizing and pooling around it.
        rate: Rows a second.
    """

    name: str
    weights: str
    preprocessing: int
    rate: float

    def __str__(self) -> str:
        rate = repr(float(self.rate)).removesuffix(".0")
        details = f"weights {self.weights}, preprocessing {self.preprocessing}, {rate} Hz"
        return f"{self.name} ({details})"


def _add_parts(fields: dict[str, Any]) -> None:
    fields["parts"] = ()


def _add_framing(fields: dict[str, Any]) -> None:
    fields.update(framing=None, regions=())


@storable("StreamDescription", _add_parts, _add_framing)
@dataclass(frozen=True)
class StreamDescription:
    """What a stream's rows hold, and what made them.

    A model keeps the description of each stream that it was fitted on, and refuses a stream with
    another. The default states nothing, and agrees with any.

    `str` gives the encoder or columns, and the look-ahead, as one line. Feature files and data
    fingerprints hold that line, so its wording must not change.

    Attributes:
        kind: "features", "sensors", "video", "sound", "boxes" or "keypoints" from nextact's
            readers. Any other word will do.
        row_shape: The shape of a row that is not flat, such as (entities, values). A stream holds
            each row flattened.
        columns: The names of the values along a row's last axis.
        lookahead: How many later rows each row has seen, if that was stated. The stream's times
            allow for it already.
        encoder: What made the rows: an `EncoderSpec`, or only a name.
        parts: The name and width of each run of values in a row, where they differ in nature and
            a model may want to treat them apart. They follow from the rest, so `==` ignores them.
        framing: "region" or "track", for rows of one person's part of a picture.
        regions: With "region", each subject's left, top, right and bottom as shares of the
            picture. A model offers them for new video, where they may differ: `==` ignores them.

    Examples:
        >>> print(StreamDescription("sensors", columns=("ax", "ay"), lookahead=2))
        the columns ["ax", "ay"], seeing 2 rows ahead
    """

    kind: str = "features"
    row_shape: tuple[int, ...] = ()
    columns: tuple[str, ...] = ()
    lookahead: int | None = None
    encoder: EncoderSpec | str | None = None
    parts: tuple[tuple[str, int], ...] = field(default=(), compare=False, repr=False)
    framing: str | None = field(default=None, repr=False)
    regions: tuple[tuple[str, Box], ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        parts = tuple((name, width) for name, width in self.parts)
        vars(self).update(row_shape=tuple(self.row_shape), columns=tuple(self.columns), parts=parts)
        vars(self)["regions"] = tuple((name, tuple(box)) for name, box in self.regions)

    @classmethod
    def parse(cls, line: str | None) -> StreamDescription:
        """The description that `str` wrote as this line. Any other text names an encoder."""
        line, lookahead = line or "", None
        if match := _LOOKAHEAD.fullmatch(line):
            line, lookahead = "" if match[1] == "features" else match[1], int(match[2])
        with suppress(ValueError, RecursionError):
            if match := _ENCODER.fullmatch(line):
                encoder = EncoderSpec(match[1], match[2], int(match[3]), float(match[4]))
                return cls("video", lookahead=lookahead, encoder=encoder)
            if line.startswith(f'{_COLUMNS}["'):
                columns = json.loads(line.removeprefix(_COLUMNS))
                return cls("sensors", columns=columns, lookahead=lookahead)
        return cls(lookahead=lookahead, encoder=line or None)

    def __str__(self) -> str:
        columns = self.columns and _COLUMNS + json.dumps(self.columns, ensure_ascii=False)
        ahead = "" if self.lookahead is None else f", seeing {self.lookahead} rows ahead"
        return f"{self.encoder or columns or self.kind}{ahead}"


UNDESCRIBED = StreamDescription()
