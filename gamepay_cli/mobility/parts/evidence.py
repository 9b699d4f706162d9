"""`--task evidence`: whether players follow their co-players more often than by chance."""

from dataclasses import dataclass, field

from gamepay_cli.mobility.networks.evidence import FollowingTest, following_test, party_arrivals
from gamepay_cli.mobility.study import MobilityStudy, PartResult
from gamepay_cli.plurals import counted
from gamepay_cli.results import FLATTENED


@dataclass(frozen=True)
class EvidenceFigures:
    test: FollowingTest = field(metadata=FLATTENED)
    same_origin: FollowingTest
    """Against only the players who left the same server."""


def build(study: MobilityStudy) -> PartResult:
    history, seed, days = study.history, study.request.seed, study.request.first_days
    arrivals = party_arrivals(history, study.timing.settled, seed)
    figures = EvidenceFigures(*(following_test(history, arrivals, seed, x) for x in (False, True)))
    reason = (
        f"too few changed to a new server after the log's first {counted(days, 'day')} (see "
        "--first-days)"
    )
    return PartResult(figures, {}, None if figures.test.moves else study.one_server or reason)
