"""The paying company that free players keep, and its pull (Fang et al., section 3.2)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gamepay_cli.jit import in_parallel, kernel
from gamepay_cli.simulator.config import GameConfig
from gamepay_cli.simulator.matchmaking import Matches
from gamepay_cli.simulator.population import Flags, Numbers, Players

MEMORY_DAYS = 28
SLOTS = 16
STRONG_TIE = 5
_BEST_SPEND = 8.0
_MEMORY = np.dtype([("payer", np.int32), ("day", np.int16), ("matches", np.int16)])


@dataclass(frozen=True)
class Company:
    """What some players know of the payers around them."""

    payers: Numbers
    strong: Numbers
    mean_spend: Numbers
    components: Numbers


class Acquaintances:
    """Each player remembers up to SLOTS paying co-players, until MEMORY_DAYS pass without them.

    A newly met payer takes the place of the one met least, then longest ago.
    """

    def __init__(self, size: int) -> None:
        self._memory = np.zeros((size, SLOTS), _MEMORY)

    def meet(self, day: int, matches: Matches, is_payer: Flags) -> None:
        _meet(self._memory, day, matches.players, matches.offsets, is_payer[matches.players])

    def company(self, day: int, players: Players, spend: Numbers) -> Company:
        found = np.zeros((4, len(players)))
        in_parallel(
            lambda start, stop: _survey(self._memory, day, players, spend, found, start, stop),
            len(players),
        )
        return Company(*found)


def social_pull(config: GameConfig, company: Company) -> Numbers:
    """How many times likelier a first purchase is than with no payer around.

    The sizes follow the paper: five strong ties pull about four times as hard as five weak ones,
    middling spenders twice as hard as the richest, and strangers to each other twice as hard as
    one group.
    """
    strong = company.strong * config.has("strong-ties")
    pull = 1 + 0.1 * (company.payers - strong) + strong
    if config.has("spending-hump"):
        spend = np.maximum(company.mean_spend, 0) / _BEST_SPEND
        pull *= 1 + spend * np.exp(1 - spend)
    if config.has("diversity"):
        pull *= 2 ** (np.maximum(company.components - 1, 0) / np.maximum(company.payers - 1, 1))
    return pull


@kernel
def _meet(
    memory: NDArray[np.void], day: int, seats: Players, offsets: Players, pays: Flags
) -> None:
    for match in range(len(offsets) - 1):
        for seat in range(offsets[match], offsets[match + 1]):
            for other in range(offsets[match], offsets[match + 1]):
                if other != seat and pays[other]:
                    _remember(memory, seats[seat], seats[other], day)


@kernel
def _remember(memory: NDArray[np.void], player: int, payer: int, day: int) -> None:
    place, least = 0, math.inf
    for slot in range(SLOTS):
        entry = memory[player, slot]
        age = day - entry["day"]
        is_kept = entry["matches"] > 0 and age < MEMORY_DAYS
        if is_kept and entry["payer"] == payer:
            entry["day"], entry["matches"] = day, min(entry["matches"] + 1, 1000)
            return
        worth = entry["matches"] * MEMORY_DAYS - age if is_kept else 0
        if worth < least:
            place, least = slot, worth
    entry = memory[player, place]
    entry["payer"], entry["day"], entry["matches"] = payer, day, 1


@kernel
def _survey(
    memory: NDArray[np.void],
    day: int,
    players: Players,
    spend: Numbers,
    found: Numbers,
    start: int,
    stop: int,
) -> None:
    """Fill columns [start, stop) of `found` with the fields of Company."""
    known, labels = np.empty(SLOTS, np.intp), np.empty(SLOTS, np.intp)
    for column in range(start, stop):
        count = 0
        for entry in memory[players[column]]:
            if entry["matches"] > 0 and day - entry["day"] < MEMORY_DAYS:
                known[count] = entry["payer"]
                count += 1
                found[1, column] += entry["matches"] > STRONG_TIE
                found[2, column] += spend[entry["payer"]]
        found[0, column] = count
        found[2, column] /= max(count, 1)
        found[3, column] = _components(memory, day, known[:count], labels)


@kernel
def _components(memory: NDArray[np.void], day: int, known: Players, labels: Players) -> int:
    """Groups among some payers, two being linked if either remembers the other."""
    count = groups = len(known)
    for one in range(count):
        labels[one] = one
    for one in range(count):
        for entry in memory[known[one]]:
            if entry["matches"] == 0 or day - entry["day"] >= MEMORY_DAYS:
                continue
            for other in range(count):
                if known[other] == entry["payer"] and labels[other] != labels[one]:
                    old, groups = labels[other], groups - 1
                    for member in range(count):
                        labels[member] = labels[one] if labels[member] == old else labels[member]
    return groups
