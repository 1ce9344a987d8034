"""How long each action lasts, and the gap or overlap between it and the next."""
