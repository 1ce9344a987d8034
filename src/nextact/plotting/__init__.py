"""Plotly figures of forecasts and results, behind their `plot()` methods."""
