"""From an annotation tool's file to a `Table`. A reader gives none for another tool's file."""
