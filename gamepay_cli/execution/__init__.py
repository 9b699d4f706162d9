"""Runs partitions, here or on a cluster. Knows nothing about games."""
