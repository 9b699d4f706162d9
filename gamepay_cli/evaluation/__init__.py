"""Metrics and comparisons, for any model's scores."""
