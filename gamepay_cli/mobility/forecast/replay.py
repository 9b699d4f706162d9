"""Forecasts at a cut-off.

The past is replayed horizon by horizon. Each forecast is made before its outcome is looked up, and
that outcome then teaches the later ones, so nothing can reach a forecast from its own future.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gamepay_cli.mobility.forecast.counts import (
    CHECKED_PERIODS,
    CountForecaster,
    count_weights,
    coverage,
    deviance,
)
from gamepay_cli.mobility.forecast.known_at_cutoff import (
    ForecastTiming,
    KnownAtCutoff,
    KnownLog,
)
from gamepay_cli.mobility.forecast.next_server import (
    UNFITTED,
    HorizonArrivals,
    NextServerModel,
    PeriodSums,
    ServerRanking,
    fit,
    outcome_of,
    period_sums,
    rank_servers,
)
from gamepay_cli.mobility.history import NO_SERVER, Floats, History, Longs, weighted
from gamepay_cli.progress import track

_LARGE_ROWS, _LARGE_PERIODS = 1_500_000, 3
"""A log of more rows has enough to learn from in so many past horizons."""


@dataclass(frozen=True)
class ForecastScores:
    """Each mapping has an entry for the model and for each rule.

    A mover is an active player who reached a new server, and a hit is a mover with one of those
    among their picks. Moves to servers that had not opened yet count as misses for all.
    """

    movers: int
    hits: dict[str, int]
    top3: dict[str, float | None]
    picks_expected: float
    picks_right: int
    servers: int
    arrivals: int
    arrivals_on_new_servers: int
    arrivals_deviance: dict[str, float]
    arrivals_error: dict[str, float]
    coverage: float


def judge(
    known: KnownAtCutoff, ranking: ServerRanking, arrivals: pl.DataFrame, outcome: HorizonArrivals
) -> ForecastScores:
    place = np.searchsorted(known.active, outcome.player)
    movers, happened = len(np.unique(place)), outcome.arrivals[known.is_known]
    is_right = {
        name: picks[place] == outcome.server[:, None] for name, picks in ranking.picks.items()
    }
    hits = {name: len(np.unique(place[right.any(axis=1)])) for name, right in is_right.items()}
    guesses = {"model": arrivals["expected"].to_numpy(), **arrival_rules(known, ranking)}
    return ForecastScores(
        movers=movers,
        hits=hits,
        top3={name: count / movers if movers else None for name, count in hits.items()},
        picks_expected=np.nansum(ranking.chances),
        picks_right=is_right["model"].sum(),
        servers=len(happened),
        arrivals=happened.sum(),
        arrivals_on_new_servers=outcome.arrivals[~known.is_known].sum(),
        arrivals_deviance={name: deviance(guess, happened) for name, guess in guesses.items()},
        arrivals_error={
            name: np.abs(guess - happened).sum() / max(len(happened), 1)
            for name, guess in guesses.items()
        },
        coverage=coverage(arrivals["low"].to_numpy(), arrivals["high"].to_numpy(), happened),
    )


def arrival_rules(known: KnownAtCutoff, ranking: ServerRanking) -> dict[str, Floats]:
    """Two of them only rank servers, so they share out the last period's total.

    All are told which servers have closed.
    """
    last, votes, size = (
        (values * known.is_open)[known.is_known]
        for values in (known.last_arrivals, ranking.coplayer_votes, known.count("players"))
    )
    return {
        "coplayers": last.sum() * votes / (votes.sum() or 1),
        "busiest": last.sum() * size / (size.sum() or 1),
        "last_period": last,
        "zero": np.zeros_like(last),
    }


@dataclass(frozen=True)
class Forecast:
    known: KnownAtCutoff
    model: NextServerModel
    ranking: ServerRanking
    arrivals: pl.DataFrame
    """server, expected, low, high, last_period and closed for each known server, if fitted."""

    @property
    def is_fitted(self) -> bool:
        return self.model is not UNFITTED


class Replay:
    """What the horizons before a cut-off have taught."""

    def __init__(self, history: History, cutoff: int, timing: ForecastTiming, seed: int) -> None:
        self.history, self.cutoff, self.timing = history.before(cutoff), cutoff, timing
        self.backtest: ForecastScores | None = None
        """How the forecast for the last horizon fared."""
        self._seed, self.known_at = seed, KnownLog(self.history, timing).at
        self._periods: dict[int, PeriodSums] = {}
        self._sources: list[Floats] = []
        self._outsiders: list[Longs] = []
        self._forecaster = CountForecaster()
        is_large = len(self.history.rows.time) > _LARGE_ROWS
        starts = timing.past_cutoffs(cutoff)[-_LARGE_PERIODS * is_large :]
        for start in track(starts, "Replaying past horizons", len(starts)):
            self._learn(self.known_at(start), is_checked=start in starts[-CHECKED_PERIODS:])

    def model_at(self, cutoff: int) -> NextServerModel:
        """Fitted on the horizons that had ended by then."""
        periods = [sums for end, sums in self._periods.items() if end <= cutoff]
        return fit(periods) if periods else UNFITTED

    def latest(self) -> Forecast:
        known = self.known_at(self.cutoff)
        model = self.model_at(self.cutoff)
        ranking = rank_servers(known, model)
        return Forecast(known, model, ranking, self._arrivals(known, ranking))

    def _learn(self, known: KnownAtCutoff, is_checked: bool) -> None:
        outcome, end = outcome_of(self.history, known), known.cutoff + self.timing.horizon
        if is_checked and self._periods:
            ranking = rank_servers(known, self.model_at(known.cutoff))
            if end == self.cutoff:
                self.backtest = judge(known, ranking, self._arrivals(known, ranking), outcome)
            model, rule = (x[known.is_open[known.is_known]] for x in self._guesses(known, ranking))
            self._forecaster.learn(model, rule, outcome.arrivals[known.is_open])
        if len(known.active):
            self._periods[end] = period_sums(known, outcome, self._seed)
            self._sources.append(_sources(known)[known.is_known])
            unnamed = np.where(known.is_closed, outcome.arrivals, outcome.outsiders)
            self._outsiders.append(unnamed[known.is_known])

    def _guesses(self, known: KnownAtCutoff, ranking: ServerRanking) -> tuple[Floats, Floats]:
        """The arrivals on each known server, by the model and by the rule that it may lean to."""
        weights = count_weights(self._sources, self._outsiders)
        expected = ranking.movers + weighted(_sources(known), weights)
        return expected[known.is_known], arrival_rules(known, ranking)["busiest"]

    def _arrivals(self, known: KnownAtCutoff, ranking: ServerRanking) -> pl.DataFrame:
        listed, visits = np.flatnonzero(known.is_known & bool(self._periods)), known.history.visits
        guesses = self._guesses(known, ranking) if self._periods else np.empty((2, 0))
        forecast = self._forecaster.forecast(guesses[0], guesses[1], known.is_open[listed])
        recent = visits.server[visits.arrival >= known.cutoff - known.timing.horizon]
        return pl.DataFrame({"server": listed, **vars(forecast)}).with_columns(
            last_period=np.bincount(recent, minlength=known.history.server_count)[listed],
            closed=known.is_closed[listed],
        )


def _sources(known: KnownAtCutoff) -> Floats:
    """What arrivals of players who are not active go by. A closed server can only reopen."""
    return np.column_stack([known.popularity * known.is_open[:, None], known.is_closed])


def next_server_table(forecast: Forecast) -> pl.DataFrame:
    """The probabilities are null if there was no past period to learn them from."""
    history, picks = forecast.known.history, forecast.ranking.picks["model"]
    place, rank = np.nonzero(picks != NO_SERVER)
    chances = pl.Series(forecast.ranking.chances[place, rank])
    return pl.DataFrame(
        {
            "player_id": history.player_ids.gather(forecast.known.active[place]),
            "server_id": history.server_ids.gather(picks[place, rank]),
            "rank": rank + 1,
            "probability": chances if forecast.is_fitted else chances.clear(len(chances)),
        }
    )


def arrival_table(forecast: Forecast) -> pl.DataFrame:
    """The servers that expect the most come first."""
    table = forecast.arrivals.sort(-pl.col("expected"), "server")
    names = forecast.known.history.server_ids.gather(table["server"])
    return table.select(names.alias("server_id"), pl.exclude("server"))
