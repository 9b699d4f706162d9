"""The parts of `gamepay mobility`: each one's figures, and the function that builds it."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from gamepay_cli.errors import UsageError
from gamepay_cli.mobility.classification import classify
from gamepay_cli.mobility.classification.classify import FeatureGain
from gamepay_cli.mobility.classification.examples import long_lived_count
from gamepay_cli.mobility.forecast.closures import (
    ClosureBacktest,
    Displacement,
    PastClosures,
    ServerPlan,
)
from gamepay_cli.mobility.forecast.counts import LEVEL
from gamepay_cli.mobility.forecast.losses import exposure_at
from gamepay_cli.mobility.forecast.replay import ForecastScores, arrival_table, next_server_table
from gamepay_cli.mobility.groups import (
    LEAST_MEMBERS,
    MovingTogether,
    PlayerGroups,
    community_features,
    group_table,
    groups_at,
    joint_moves,
    moving_together,
)
from gamepay_cli.mobility.health import (
    STATUSES,
    LoadScores,
    ServerPeriods,
    by_home_server,
    forecast_load,
    health_table,
    load_history,
)
from gamepay_cli.mobility.history import DAY, Mask
from gamepay_cli.mobility.networks.evidence import (
    FollowingTest,
    following_test,
    moved_shares,
    party_arrivals,
)
from gamepay_cli.mobility.networks.follows import (
    NetworkSizes,
    edge_table,
    in_degree_distribution,
    network_statistics,
)
from gamepay_cli.mobility.networks.overview import (
    ValueRange,
    match_sizes,
    overview,
    server_table,
    value_range,
)
from gamepay_cli.mobility.networks.paths import flow_table, leader_tables, path_table
from gamepay_cli.mobility.request import MobilityRequest
from gamepay_cli.mobility.study import MobilityStudy, PartResult
from gamepay_cli.periods import shift
from gamepay_cli.plurals import counted
from gamepay_cli.results import FLATTENED

_UNFITTED = (
    "learn from a past horizon: next servers are ranked by the plain sum of their signals, "
    "without probabilities, and no arrivals are forecast"
)
_SNAPSHOTS = (1 / 8, 1 / 4, 1 / 2, 3 / 4)
"""Earlier groups are found at these shares of the log. No growth example is before the first."""
_NO_LSTM = 'The LSTM was not run. To add it, run `pip install ".[lstm]"` in gamepay\'s clone.'


@dataclass(frozen=True)
class LoadBacktest:
    as_of: date
    scores: LoadScores = field(metadata=FLATTENED)


@dataclass(frozen=True)
class HealthFigures:
    horizon: int
    level: float
    statuses: dict[str, int]
    """How many servers have each."""
    rest_on_few: int
    at_risk: dict[str, float]
    """The totals of the columns that come from scores."""
    backtest: LoadBacktest | None


def _health(study: MobilityStudy) -> PartResult:
    """Which servers are dying, which rest on a few people, and the load to expect."""
    horizon, periods = (
        study.request.horizon,
        ServerPeriods(study.history, study.cutoff, study.timing),
    )
    load, scores = forecast_load(periods)
    at_risk = by_home_server(study.history, study.at_risk())
    table = health_table(periods, study.paths.parent, load).with_columns(at_risk)
    urgency = pl.col("status").cast(pl.Enum(STATUSES)), ~pl.col("rests_on_few")
    table = table.sort(*urgency, -pl.col("active_players"), "server_id")
    figures = HealthFigures(
        horizon,
        LEVEL,
        statuses={status: table.filter(status=status).height for status in STATUSES},
        rest_on_few=table.filter("rests_on_few").height,
        at_risk={column.name: column.to_numpy().sum() for column in at_risk},
        backtest=LoadBacktest(shift(study.as_of, -horizon), scores) if scores else None,
    )
    cautions = []
    if not scores:
        what = "backtest the load, so its intervals are a guess" if load else "forecast the load"
        cautions.append(study.too_short_to(what))
    frames = {"health": table, "load_history": load_history(periods)}
    return PartResult(figures, frames, cautions=cautions)


@dataclass(frozen=True)
class ForecastBacktest:
    as_of: date
    scores: ForecastScores = field(metadata=FLATTENED)


@dataclass(frozen=True)
class ForecastFigures:
    window: int
    horizon: int
    players: int
    level: float
    backtest: ForecastBacktest | None


def _forecast(study: MobilityStudy) -> PartResult:
    """Each player's next servers, and each server's arrivals."""
    latest, scores, request = study.forecast, study.replay.backtest, study.request
    frames = {"next_servers": next_server_table(latest), "arrivals": arrival_table(latest)}
    if reason := study.one_server or study.nobody_active(len(latest.known.active)):
        return PartResult(None, {name: frame.clear() for name, frame in frames.items()}, reason)
    players = frames["next_servers"]["player_id"].n_unique()
    backtest = ForecastBacktest(shift(study.as_of, -request.horizon), scores) if scores else None
    figures = ForecastFigures(request.window, request.horizon, players, LEVEL, backtest)
    lack = "backtest the forecast, so its intervals are a guess" if latest.is_fitted else _UNFITTED
    cautions = [study.too_short_to(lack)] * (not scores)
    return PartResult(figures, frames, cautions=cautions)


@dataclass(frozen=True)
class FailoverFigures:
    scenario: bool
    server: str
    """The first of those that go."""
    closed: list[str]
    merged: dict[str, str]
    players: int
    window: int
    horizon: int
    lost: float
    """Those not expected to play in the horizon."""
    lost_interval: tuple[int, int]
    lost_anyway: float
    without_other_server: int
    groups_split: int
    backtest: ClosureBacktest | None


def _failover(study: MobilityStudy) -> PartResult:
    """Where players would go, how many are lost, which groups split."""
    request, names, latest = study.request, study.history.server_ids.to_list(), study.forecast
    known, plan = latest.known, _plan(request, names, latest.known.is_closed)
    displaced, closures = Displacement(known, latest.model, plan), PastClosures(study.replay, known)
    timing, cutoff = study.timing, study.cutoff
    exposure = exposure_at(
        study.history, timing, cutoff, timing.horizon, plan.closing, [*plan.merging]
    )
    loss = closures.loss(exposure, cutoff, timing.horizon)
    table, split = displaced.destinations(loss.staying), displaced.split_groups(study.groups)
    low, high = closures.gain_interval(table["players"].to_numpy(), cutoff)
    table = table.with_columns(low=low, high=high.clip(max=len(displaced.players)))
    going, players = [*plan.closing, *plan.merging], len(displaced.players)
    figures = FailoverFigures(
        scenario=True,
        server=names[going[0]],
        closed=[names[server] for server in plan.closing],
        merged={names[origin]: names[into] for origin, into in plan.merging.items()},
        players=players,
        window=request.window,
        horizon=request.horizon,
        lost=loss.lost,
        lost_interval=loss.interval,
        lost_anyway=players - exposure.usually.sum(),
        without_other_server=displaced.has_nowhere.sum(),
        groups_split=split["group"].n_unique(),
        backtest=closures.backtest(),
    )
    where = " on that server" if len(going) == 1 else " on those servers"
    reason = study.one_server or study.nobody_active(players, where)
    if not reason and known.is_open.sum() == known.is_open[going].sum():
        reason = "no open server would be left"
    guess = "No past horizon could be learned from, so all signals weigh the same."
    frames = {"failover": table, "split_groups": split}
    return PartResult(figures, frames, reason, [guess] * (not latest.is_fitted))


def _plan(request: MobilityRequest, names: list[str], is_closed: Mask) -> ServerPlan:
    """A server may be merged into one that is itself merged, but must end on one that is open."""
    closing = [_number(name, names) for name in request.failover]
    steps: dict[int, int] = {}
    for origin, into in (_ends(merge, names) for merge in request.merge):
        if origin in closing or steps.setdefault(origin, into) != into:
            raise UsageError(f"{names[origin]!r} is closed or merged twice. Name it once.")
    merging = {}
    for origin, into in steps.items():
        for _ in steps:
            into = steps.get(into, into)
        if into in steps:
            raise UsageError(f"--merge leads from {names[into]!r} back to itself.")
        if into in closing or is_closed[into]:
            state = "--failover closes" if into in closing else "has closed"
            raise UsageError(f"--merge sends players to {names[into]!r}, which {state}.")
        merging[origin] = into
    return ServerPlan(tuple(closing), merging)


def _ends(merge: str, names: list[str]) -> tuple[int, int]:
    """A server's name may itself hold an equals sign."""
    readings = [(merge[:at], merge[at + 1 :]) for at, sign in enumerate(merge) if sign == "="]
    valid = [reading for reading in readings if set(reading) <= set(names)]
    if not readings or len(valid) > 1:
        raise UsageError(f"--merge takes two servers as FROM=INTO, not {merge!r}.")
    origin, into = (valid or readings)[0]
    return _number(origin, names), _number(into, names)


def _number(name: str, names: list[str]) -> int:
    if name not in names:
        close = difflib.get_close_matches(name, names, 3, cutoff=0)
        raise UsageError(
            f"No match was played on {name!r}. The nearest names are {', '.join(map(repr, close))}."
        )
    return names.index(name)


@dataclass(frozen=True)
class FlowFigures:
    period: int
    moves: int
    leaders: int
    former_leaders: int


def _flows(study: MobilityStudy) -> PartResult:
    """The traffic between servers, and its leaders."""
    history, period = study.history, study.request.period
    flows = flow_table(history, period)
    leaders, former = leader_tables(history, study.follows, study.has_left)
    figures = FlowFigures(period, int(flows["moves"].sum()), leaders.height, former.height)
    reason = None if len(flows) else study.one_server or "no player changed servers"
    return PartResult(
        figures, {"flows": flows, "leaders": leaders, "former_leaders": former}, reason
    )


@dataclass(frozen=True)
class EvidenceFigures:
    test: FollowingTest = field(metadata=FLATTENED)
    same_origin: FollowingTest
    """Against only the players who left the same server."""


def _evidence(study: MobilityStudy) -> PartResult:
    """Whether players follow their co-players more often than by chance."""
    history, seed, days = study.history, study.request.seed, study.request.first_days
    arrivals = party_arrivals(history, study.timing.settled, seed)
    figures = EvidenceFigures(*(following_test(history, arrivals, seed, x) for x in (False, True)))
    reason = (
        f"too few changed to a new server after the log's first {counted(days, 'day')} (see "
        "--first-days)"
    )
    return PartResult(figures, {}, None if figures.test.moves else study.one_server or reason)


def _networks(study: MobilityStudy) -> PartResult:
    """The paper's section 2."""
    servers = server_table(study.history)
    frames = {"servers": servers, "match_sizes": match_sizes(study.history)}
    return PartResult(overview(study.history, study.friendships, servers), frames)


@dataclass(frozen=True)
class FirstDays:
    """The arrivals in the log's first days, and the edges that lead to one of them."""

    days: int
    arrivals: int
    edges: int


@dataclass(frozen=True)
class MeanMovedShares:
    movers: float | None
    non_movers: float | None
    pairs: int


@dataclass(frozen=True)
class FollowFigures:
    arrivals: int
    arrived_together: int
    first_days: FirstDays
    moved_share: MeanMovedShares
    networks: NetworkSizes = field(metadata=FLATTENED)


def _follows(study: MobilityStudy) -> PartResult:
    """The follow networks of the paper's section 3."""
    found, settled = study.networks, study.timing.settled
    shares = moved_shares(study.history, study.request.seed)
    is_early = study.history.visits.arrival < settled
    figures = FollowFigures(
        len(is_early),
        study.follows.arrived_together,
        FirstDays(study.request.first_days, is_early.sum(), is_early[study.follows.leader].sum()),
        MeanMovedShares(
            value_range(shares["mover"]).mean, value_range(shares["non_mover"]).mean, shares.height
        ),
        network_statistics(found),
    )
    frames = {
        "follows": edge_table(found, settled),
        "follow_networks": found.table,
        "in_degrees": in_degree_distribution(found),
        "moved_shares": shares,
    }
    return PartResult(figures, frames, study.no_follows)


@dataclass(frozen=True)
class GroupFigures:
    window: int
    period: int
    groups: int
    players: int
    joint_moves: int
    groups_that_moved: int
    together: MovingTogether
    growth: FeatureGain | None
    pace: FeatureGain | None


def _groups(study: MobilityStudy) -> PartResult:
    """Communities, their moves, and what they add to growth and pace."""
    history, request, timing = study.history, study.request, study.timing
    period, members = request.period * DAY, study.groups.members()
    moves = joint_moves(history, study.groups, timing.settled, period)
    table = group_table(history, study.groups, study.follows, study.has_left, moves)
    names = history.player_ids.gather(members["player"])
    frames = {
        "groups": table,
        "group_members": members.select(player_id=names, group="group"),
        "group_moves": moves,
    }
    if table.is_empty():
        reason = f"no {LEAST_MEMBERS} players kept playing together {study.in_the_window}"
        return PartResult(None, frames, reason)
    cutoffs = sorted({timing.start + int(share * study.span.days) * DAY for share in _SNAPSHOTS})
    snapshots = [groups_at(history, cutoff, timing.window, request.seed) for cutoff in cutoffs]
    figures = GroupFigures(
        request.window,
        request.period,
        groups=table.height,
        players=members.height,
        joint_moves=moves.height,
        groups_that_moved=moves["group"].n_unique(),
        together=moving_together(history, snapshots, study.cutoff, period, request.seed),
        growth=_gain(study, study.growth, snapshots),
        pace=_gain(study, study.pace, snapshots),
    )
    return PartResult(figures, frames)


def _gain(
    study: MobilityStudy, examples: classify.LabeledRows, snapshots: Sequence[PlayerGroups]
) -> FeatureGain | None:
    tests = classify.split(examples, study.request.split, study.request.seed)
    if classify.shortfall(examples, tests):
        return None
    features = community_features(study.history, snapshots, examples.subjects)
    # The features also tell the time, which must not be credited to communities.
    time = examples.subjects.select("time").cast(pl.Float64) - study.cutoff
    return classify.gain_from(examples, tests, time, features, study.request.seed)


@dataclass(frozen=True)
class GrowthFigures:
    long_lived_networks: int
    split: str
    scores: classify.ClassifierComparison | None = field(metadata=FLATTENED)


def _growth(study: MobilityStudy) -> PartResult:
    """The paper's Table 4."""
    request, found = study.request, study.growth
    scores, reason = _compared(found, request)
    if not len(found.labels):
        reason = "no network lives for half of the log with an edge in its first quarter"
    figures = GrowthFigures(long_lived_count(study.networks, study.log_span), request.split, scores)
    frames = {"growth_features": found.rows.hstack(found.features)}
    return PartResult(figures, frames, study.no_follows or reason)


@dataclass(frozen=True)
class PaceFigures:
    paths: int
    path_edges: ValueRange
    median_delay_days: ValueRange
    split: str
    scores: classify.ClassifierComparison | None = field(metadata=FLATTENED)


def _pace(study: MobilityStudy) -> PartResult:
    """The paper's Figure 3 and Table 5."""
    request, found = study.request, study.pace
    scores, reason = _compared(found, request, request.lstm)
    if not len(found.labels):
        reason = "no path has two edges"
    table = path_table(study.paths, study.networks)
    delays = table["median_delay_days"].filter(table["in_largest_network"])
    lengths = value_range(table["edges"])
    figures = PaceFigures(table.height, lengths, value_range(delays), request.split, scores)
    frames = {"paths": table, "pace_features": found.rows.hstack(found.features)}
    return PartResult(figures, frames, study.no_follows or reason, [_NO_LSTM] * (not request.lstm))


def _compared(
    examples: classify.LabeledRows, request: MobilityRequest, with_lstm: bool = False
) -> tuple[classify.ClassifierComparison | None, str | None]:
    """The classifiers' scores, or why the examples give none."""
    models: dict[str, classify.Classifier] = {"forest": classify.forest}
    if with_lstm:
        models["lstm"] = classify.lstm
    tests = classify.split(examples, request.split, request.seed)
    reason = classify.shortfall(examples, tests)
    return None if reason else classify.compare(examples, tests, models, request.seed), reason


BUILDERS: dict[str, Callable[[MobilityStudy], PartResult]] = {
    "health": _health,
    "forecast": _forecast,
    "evidence": _evidence,
    "networks": _networks,
    "follows": _follows,
    "flows": _flows,
    "groups": _groups,
    "growth": _growth,
    "pace": _pace,
    "failover": _failover,
}
