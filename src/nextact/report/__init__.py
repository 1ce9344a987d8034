"""One HTML page of held-out forecasts and scores."""

from nextact.report.page import write_report

__all__ = ["write_report"]
