"""The public datasets, one module for each dataset or family. Nothing else names any of them.

To add one, write a module here with a subclass of `Source`, or of `ClipSource` if its labels are
lists of timed clips. It is found by its `name`, and `charades.py` is a short one to copy. The
class says how the files are read, what is benchmarked and what has been published. Long tables
may lie beside the module, under its name:

- `MODULE.csv` holds published results, as `PublishedRow` describes.
- `MODULE.toml` holds what `nextact download` gets, as `nextact.datasets.pins` describes.

Datasets are listed in the order of their modules' `POSITION`; modules without one come last.
"""
