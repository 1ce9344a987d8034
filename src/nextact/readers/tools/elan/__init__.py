"""ELAN: its `documents`, and its `exports` as delimited text."""

from nextact.readers.tools.elan.documents import INSTANTS, RUNNING, read_document
from nextact.readers.tools.elan.exports import read_headerless, read_tier_columns, tidied

__all__ = ["INSTANTS", "RUNNING", "read_document", "read_headerless", "read_tier_columns", "tidied"]
