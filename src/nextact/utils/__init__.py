"""Small helpers that know nothing of actions or forecasts."""
