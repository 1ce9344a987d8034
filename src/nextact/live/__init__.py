"""Forecasting as things happen: sessions, their sources and alerts. Only video needs its extra."""

from nextact.live.alerts import Alert
from nextact.live.events import follow_events
from nextact.live.session import Session
from nextact.live.tick import Tick
from nextact.live.video import follow_video

__all__ = ["Alert", "Session", "Tick", "follow_events", "follow_video"]
