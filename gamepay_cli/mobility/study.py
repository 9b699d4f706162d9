"""One log under one request: what several parts share, each worked out once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from gamepay_cli.errors import DataError
from gamepay_cli.mobility.classification.classify import LabeledRows
from gamepay_cli.mobility.classification.examples import growth_examples, pace_examples
from gamepay_cli.mobility.forecast.known_at_cutoff import ForecastTiming
from gamepay_cli.mobility.forecast.replay import Forecast, Replay
from gamepay_cli.mobility.groups import PlayerGroups, groups_at
from gamepay_cli.mobility.history import DAY, NO_SERVER, Mask, history_of, instant
from gamepay_cli.mobility.networks.follows import Follows, Networks, find_follows, find_networks
from gamepay_cli.mobility.networks.overview import Friendships, friendships_of
from gamepay_cli.mobility.networks.paths import Paths, find_paths
from gamepay_cli.mobility.request import MobilityRequest, PartSummary, RowsLeftOut
from gamepay_cli.mobility.silence import departed_players
from gamepay_cli.periods import Span, shift
from gamepay_cli.plurals import counted
from gamepay_cli.schemas import TAKES_PART


@dataclass(frozen=True)
class PartResult:
    """What a builder returns."""

    figures: object
    """The part's own dataclass, or None."""
    frames: Mapping[str, pl.DataFrame]
    skipped: str | None = None
    """Why the data does not support it."""
    cautions: Sequence[str] = ()


class MobilityStudy:
    """`matches` and `friends` hold nothing from the cut-off on; `span` is that of the matches.

    `at_risk` gives players' amounts by the column of `health` that adds them up.
    """

    def __init__(
        self,
        matches: pl.DataFrame,
        friends: Callable[[], pl.DataFrame],
        span: Span,
        request: MobilityRequest,
        at_risk: Callable[[], Mapping[str, pl.DataFrame]] = dict,
    ) -> None:
        self.request, self.span, self._friends = request, span, friends
        self.as_of, self.at_risk = request.as_of or span.end, at_risk
        self.history = history_of(matches, request.max_group_size)
        if not self.history.server_count:
            raise DataError(
                "Every row with a server_id is of a bot or a spectator. Check the columns that "
                "were loaded as is_bot and is_spectator."
            )
        self._not_playing = matches.select((~TAKES_PART).sum()).item()
        start = instant(span.start)
        self.cutoff, self.log_span = instant(self.as_of), (start, instant(span.end))
        settled = start + request.first_days * DAY
        self.timing = ForecastTiming(start, settled, request.window * DAY, request.horizon * DAY)

    @cached_property
    def friendships(self) -> Friendships:
        return friendships_of(self._friends(), self.history.player_ids)

    @cached_property
    def follows(self) -> Follows:
        return find_follows(self.history)

    @cached_property
    def networks(self) -> Networks:
        return find_networks(self.history, self.follows)

    @cached_property
    def paths(self) -> Paths:
        return find_paths(self.follows, self.history.visits)

    @cached_property
    def has_left(self) -> Mask:
        return departed_players(self.history, self.cutoff, self.timing.window)

    @cached_property
    def growth(self) -> LabeledRows:
        sample, seed = self.request.sample, self.request.seed
        return growth_examples(self.networks, self.friendships, self.log_span, sample, seed)

    @cached_property
    def pace(self) -> LabeledRows:
        sample, seed = self.request.sample, self.request.seed
        return pace_examples(self.networks, self.paths, self.friendships, sample, seed)

    @cached_property
    def groups(self) -> PlayerGroups:
        return groups_at(self.history, self.cutoff, self.timing.window, self.request.seed)

    @cached_property
    def replay(self) -> Replay:
        return Replay(self.history, self.cutoff, self.timing, self.request.seed)

    @cached_property
    def forecast(self) -> Forecast:
        return self.replay.latest()

    @property
    def one_server(self) -> str | None:
        """This and the next two are reasons to skip a part, or None."""
        reason = "all matches are on one server, so there is nowhere to move"
        return reason if self.history.server_count == 1 else None

    @property
    def no_follows(self) -> str | None:
        reason = "nobody reached a server after a player whom they had met before"
        return None if self.follows else self.one_server or reason

    def nobody_active(self, players: int, where: str = "") -> str | None:
        return None if players else f"nobody played{where} {self.in_the_window}"

    @property
    def in_the_window(self) -> str:
        return f"in the {counted(self.request.window, 'day')} before {self.as_of}"

    def too_short_to(self, what: str) -> str:
        """What a part says in place of a forecast that it cannot make."""
        shorter = (self.as_of - self.span.start).days * 2 // 5
        fits = 0 < shorter < self.request.horizon
        remedy = f" Use --horizon {shorter}, or load more days." if fits else ""
        return f"The matches from {self.span.start} on are too few to {what}.{remedy}"

    def summary(self, result: PartResult) -> PartSummary:
        rows, span = self.history.rows, self.span
        sizes = np.diff(rows.match_offsets)
        left_out = RowsLeftOut(
            self._not_playing,
            rows_without_server=int(sizes[rows.match_server == NO_SERVER].sum()),
            large_matches=int((~rows.makes_contacts).sum()),
            large_match_rows=int(sizes[~rows.makes_contacts].sum()),
        )
        stray = (
            f"Rows dated far outside {span.start} to {shift(span.end, -1)}: {span.stray_rows:,}. "
            "They are left out."
        )
        cautions = [*result.cautions, *[stray] * bool(span.stray_rows)]
        return PartSummary(self.as_of, result.skipped, cautions, left_out, result.figures)
