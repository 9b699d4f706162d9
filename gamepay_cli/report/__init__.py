"""Finished tables to one HTML page."""
