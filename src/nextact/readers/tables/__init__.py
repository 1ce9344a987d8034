"""From a file to a table: rows of cells, whether from delimited text, a workbook or a frame."""
