"""One module per command: load, compute, save."""
