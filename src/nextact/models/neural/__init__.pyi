from . import base as base
from . import blocks as blocks
from . import methods as methods
from . import training as training
from . import windows as windows
