"""Flags in, terminal out. Commands import their stage late, so that help stays quick."""
