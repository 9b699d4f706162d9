"""Table 4 of Fang et al. (2014), with what it lacks: intervals, revenue and a holdout."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl

from gamepay_cli.campaigns.statistics import Comparison, Mask, split_p_value

EVERYONE = "all"
MISMATCH = 0.001
"""The p-value under which group sizes are taken to show a fault in the assignment."""


class Readout:
    """The tables of one campaign, from the frame of `player_outcomes`."""

    def __init__(self, players: pl.DataFrame) -> None:
        self._players = players
        self._unit = players["unit"].rank("dense").to_numpy().astype(np.int64) - 1
        self._converted = players["converted"].to_numpy().astype(np.float64)
        self._revenue = players["revenue"].to_numpy()
        self._held_out: Mask = players["held_out"].to_numpy()
        names = sorted(set(players["groups"].explode()))
        self._groups = {name: players["groups"].list.contains(name).to_numpy() for name in names}
        offered = {name: inside & ~self._held_out for name, inside in self._groups.items()}
        self.offered = {name: inside for name, inside in offered.items() if inside.any()}
        """The groups in which somebody got the offer, and who that was."""

    def groups(self, baseline: str | None) -> list[dict[str, Any]]:
        """Each group's offered players, and how they compare with the baseline group's."""
        rows = []
        for name, inside in self.offered.items():
            row = {"group": name, **self._totals(inside), **self._responses(inside)}
            row["lift_ratio"] = row["revenue_difference"] = None
            if baseline not in (None, name):
                effects = self._effects(inside, self.offered[str(baseline)])
                row["lift_ratio"] = effects["lift"]
                row["revenue_difference"] = effects["revenue_difference"]
            rows.append(row)
        return rows

    def holdout(self) -> list[dict[str, Any]]:
        """The offer's effect on everyone, then within each group if there are several."""
        pairs = [(EVERYONE, ~self._held_out, self._held_out)]
        # An imported holdout may be a group of its own, which then stands for every other group.
        apart = self._held_out & ~np.any([self._groups[name] for name in self.offered], axis=0)
        for name, offered in self.offered.items() if len(self.offered) > 1 else ():
            pairs.append((name, offered, (self._groups[name] & self._held_out) | apart))
        return [
            {
                "group": name,
                "offered": self._totals(offered),
                "held_out": self._totals(held_out),
                **self._effects(offered, held_out),
            }
            for name, offered, held_out in pairs
            if offered.any() and held_out.any()
        ]

    def holdout_ratio(self, share: float) -> dict[str, Any]:
        sides = {"offered": ~self._held_out, "held_out": self._held_out}
        return self._ratio(sides, {"offered": 1 - share, "held_out": share})

    def group_ratio(self, planned: Mapping[str, float]) -> dict[str, Any] | None:
        """None where the test has no meaning: for one group, or for groups that overlap."""
        if len(planned) < 2 or sum(map(np.sum, self._groups.values())) > len(self._unit):
            return None
        nobody = np.zeros(len(self._unit), bool)
        return self._ratio({name: self._groups.get(name, nobody) for name in planned}, planned)

    def _ratio(self, sides: Mapping[str, Mask], planned: Mapping[str, float]) -> dict[str, Any]:
        units = {name: len(np.unique(self._unit[inside])) for name, inside in sides.items()}
        weights = np.array([planned[name] for name in units], dtype=float)
        p_value = split_p_value(np.array(list(units.values())), weights)
        return {
            "expected": dict(zip(units, weights / weights.sum(), strict=True)),
            "observed": {name: count / sum(units.values()) for name, count in units.items()},
            "p_value": p_value,
            "passed": p_value >= MISMATCH,
        }

    def _totals(self, inside: Mask) -> dict[str, Any]:
        size, converted = int(inside.sum()), int(self._converted[inside].sum())
        revenue = round(float(self._revenue[inside].sum()), 6)
        return {
            "size": size,
            "already_paying": self._count("paid_before", inside),
            "payers": self._count("paid", inside),
            "new_payers": converted,
            "conversion_rate": converted / size,
            "revenue": revenue,
            "revenue_per_player": revenue / size,
        }

    def _responses(self, inside: Mask) -> dict[str, Any]:
        """As in Table 4, both rates are shares of the whole group."""
        responses: dict[str, Any] = {}
        for log, rate in (("read", "read_rate"), ("clicked", "click_rate")):
            count = self._count(log, inside) if log in self._players.columns else None
            responses |= {log: count, rate: None if count is None else count / int(inside.sum())}
        return responses

    def _count(self, column: str, inside: Mask) -> int:
        return int(self._players[column].to_numpy()[inside].sum())

    def _effects(self, first: Mask, second: Mask) -> dict[str, dict[str, float]]:
        conversion = Comparison(self._converted, first, second, self._unit)
        revenue = Comparison(self._revenue, first, second, self._unit)
        return {
            "conversion_difference": asdict(conversion.rate_difference()),
            "lift": asdict(conversion.lift()),
            "revenue_difference": asdict(revenue.mean_difference()),
        }
