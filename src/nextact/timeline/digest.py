"""Recognising the same data again, for a result's fingerprint or a run's checkpoint."""

import hashlib

import numpy as np

from nextact.timeline.context import ContextSeries
from nextact.timeline.episode import Episode
from nextact.timeline.segments import Segments

ROWS_AT_ONCE = 4096


def episode_digest(episode: Episode, *, every_row: bool = False) -> bytes:
    """A hash of an episode's labels and of a few rows of each stream.

    Query files keep this hash, so it must not change. With `every_row` it is free to, and covers
    all that a model could learn from.
    """
    segments = episode.segments or Segments()
    segments = segments if every_row else segments.ties_by_name()
    facts = episode.id, episode.duration, episode.goal, episode.group, segments.actions.tolist()
    digest = hashlib.sha256(ascii(facts).encode())
    digest.update(segments.starts.tobytes() + np.nan_to_num(segments.ends, nan=-1).tobytes())
    for name, stream in sorted(episode.streams.items()):
        digest.update(ascii((name, stream.values.shape, stream.encoder)).encode())
        digest.update(stream.values[:: len(stream) // 4 + 1].tobytes())
        for rows in (stream.times, stream.values, stream.mask):
            if every_row and rows is not None:
                for first in range(0, len(rows), ROWS_AT_ONCE):
                    digest.update(rows[first : first + ROWS_AT_ONCE].tobytes())
    if every_row:
        context = {
            name: (column.times.tolist(), column.values)
            if isinstance(column, ContextSeries)
            else column
            for name, column in episode.context.items()
        }
        descriptions = [stream.description for _, stream in sorted(episode.streams.items())]
        labels = episode.segments is None, episode.complete, episode.label_accuracy
        setting = episode.clock_at(0), episode.subject, episode.recording, context
        digest.update(ascii((labels, setting, descriptions)).encode())
    return digest.digest()
