"""Forecast what a person will do next, and when, from action logs, features or video.

Start with `read`, `fit` and `evaluate`:

    >>> import nextact
    >>> data = nextact.datasets.simulate(20)  # or nextact.read("steps.csv")
    >>> model = nextact.fit(data)
    >>> forecast = model.forecast(data["unit-007"].until(12.0))
    >>> forecast.next_action().action.top(1)[0][0]
    'wire switch'
"""

import lazy_loader

# The names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
