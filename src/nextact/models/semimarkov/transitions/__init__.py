"""Which action comes next, what the episode is for, and which actions are still to come."""
