"""How much of anything an export may hold. Each limit lies well above real use."""

LINE_BYTES = 4 * 2**20
COLUMNS = 2_000
NESTING = 32
EVENT_NAMES = 10_000
WORKBOOK_BYTES = 2**30
"""Unpacked. A workbook is read whole."""
CROWD = 256
"""Players on one server at one time, in a presence log."""

BLOCK_BYTES = 16 * 2**20
"""Text is read in blocks of about this size, which keeps memory flat."""
BATCH_ROWS = 250_000
"""The same, for formats that are read by the row."""
