from .attach import attach_features as attach_features
from .attach import feature_episode as feature_episode
from .stores import holds_features as holds_features
from .timestamps import Layout as Layout
