"""Feature files and sensor tables, as the streams of episodes."""

from nextact.readers.features.attach import attach_features, feature_episode, read_stream
from nextact.readers.features.stores import holds_features
from nextact.readers.features.timestamps import Layout

__all__ = [
    "Layout",
    "attach_features",
    "feature_episode",
    "holds_features",
    "read_stream",
]
