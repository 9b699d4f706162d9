from collections import Counter
from datetime import date

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from gamepay_cli.features.rollups import ITEM, NEVER, UNNAMED, roll_up
from gamepay_cli.schemas import TABLES

EVENTS = st.lists(
    st.fixed_dictionaries(
        {
            "player_id": st.sampled_from("abc"),
            "time": st.integers(0, 2),
            "event": st.sampled_from([None, "login", "shop"]),
            "level": st.sampled_from([None, -1.0, 1.0, 2.0]),
        }
    )
)


@given(EVENTS)
def test_counts_and_levels_agree_with_going_through_the_rows(events):
    schema = TABLES["events"].fields
    played = pl.DataFrame([{"player_id": "b", "time": 0}], schema)
    eve = [{"player_id": "a0", "time": -1, "event": "duel", "level": 9.0}]
    ((rollup, names),) = roll_up(pl.DataFrame(eve + events, schema), played, [date(1970, 1, 1)])

    assert names == Counter(event["event"] or UNNAMED for event in events)
    assert rollup["player_id"].to_pylist() == sorted({"b", *(e["player_id"] for e in events)})
    for row in pl.DataFrame(rollup).fill_nan(None).iter_rows(named=True):
        own = [event for event in events if event["player_id"] == row["player_id"]]
        counts = [(list(names)[n], c) for n, c, *_ in np.frombuffer(row["items"], ITEM)]
        assert counts == sorted(Counter(event["event"] or UNNAMED for event in own).items())
        levels = [(event["time"], event["level"]) for event in own if event["level"] is not None]
        assert (row["level_time"], row["level"]) == max(levels, default=(NEVER, None))
