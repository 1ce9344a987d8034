"""What the clock, the subject, further columns and other subjects add to the actions alone."""
