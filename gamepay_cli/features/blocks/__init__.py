"""The table of feature blocks.

Telling whether features are stale reads it, and must not wait for numba. So a block imports
compiled code inside the function that uses it.
"""

from gamepay_cli.features.blocks import (
    activity,
    attributes,
    close_ties,
    events,
    friends,
    guilds,
    history,
    neighbor_means,
    paying_neighbors,
    payments,
    position,
)

BLOCKS = (
    activity.BLOCK,
    events.BLOCK,
    attributes.BLOCK,
    guilds.BLOCK,
    friends.BLOCK,
    paying_neighbors.BLOCK,
    position.BLOCK,
    neighbor_means.BLOCK,
    history.BLOCK,
    payments.BLOCK,
    close_ties.BLOCK,
)
"""Within a group, columns are stored in this order."""


def tables_read() -> dict[str, str]:
    """Each table that some block reads, and the furthest back: `window` or `ever`."""
    declared = [pair for block in BLOCKS for pair in block.tables.items()]
    return {table: "ever" if (table, "ever") in declared else "window" for table, _ in declared}
