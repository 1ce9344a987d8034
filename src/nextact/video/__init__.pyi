from .discovery import find_videos as find_videos
from .discovery import is_video as is_video
from .episodes import attach_videos as attach_videos
from .episodes import video_episode as video_episode
from .episodes import video_stream as video_stream
from .extraction import read_features as read_features
from .extraction import video_length as video_length
