"""From a file in a general format, or a data frame, to a `Table`: named columns of cells."""
