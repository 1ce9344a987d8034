"""From a table to a log: which column plays which role, and what its values mean."""
