"""Benchmarks: `python -m benchmarks.NAME`. Each checks its answers and prints Markdown."""
