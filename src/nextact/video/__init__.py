"""From video to rows of features. Only decoding and encoding need the extra `video`."""

from nextact.readers.features.feature_file import Features, read_features
from nextact.video.discovery import find_videos, is_video, video_length
from nextact.video.encoder_spec import DEFAULT_ENCODER, DEFAULT_RATE, EncoderSpec
from nextact.video.episodes import STREAM, attach_videos, video_episode, video_stream
from nextact.video.extraction import Extractor

__all__ = [
    "DEFAULT_ENCODER",
    "DEFAULT_RATE",
    "STREAM",
    "EncoderSpec",
    "Extractor",
    "Features",
    "attach_videos",
    "find_videos",
    "is_video",
    "read_features",
    "video_episode",
    "video_length",
    "video_stream",
]
