"""From a `Table` to a `Log`: which column plays which role, and what its values mean."""
