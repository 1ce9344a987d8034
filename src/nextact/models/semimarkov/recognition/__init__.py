"""Inferring the past, with its uncertainty, from features or from recognised labels."""
