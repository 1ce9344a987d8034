from . import names as names
