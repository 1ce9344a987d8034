"""BORIS: its `projects`, its tabular and aggregated `exports`, and the `events` in both."""

from nextact.readers.tools.boris.exports import read_headerless, tidied
from nextact.readers.tools.boris.projects import read_project

__all__ = ["read_headerless", "read_project", "tidied"]
