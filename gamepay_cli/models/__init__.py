"""Factorization machine, propagation, trees, blends and calibration."""
