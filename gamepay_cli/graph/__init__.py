"""Weighted graphs over integer nodes. Knows nothing about paying."""
