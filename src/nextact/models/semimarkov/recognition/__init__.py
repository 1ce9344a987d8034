"""Inferring the past from features or from unreliable labels, and keeping the doubt."""
