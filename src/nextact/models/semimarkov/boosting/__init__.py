"""Boosted rules, which learn what context adds to any part of the model."""
