"""Pure functions on arrays. The truth comes first, and scores are fractions, not percentages.

A name says how it averages; a plural gives one value a row. The mean of no rows is NaN. Classes
are numbers from 0, and a prediction of -1 matches nothing. Arguments that would give a
meaningless score raise `InputError`.
"""

import lazy_loader

# The names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
