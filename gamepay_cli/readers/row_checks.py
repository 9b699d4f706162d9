"""Finds rows that are not what they seem: cut off, totals, lists of players, or of nobody."""

import math
import re
from collections.abc import Collection, Iterator, Mapping

import polars as pl

from gamepay_cli.readers.batch import shortened, typed
from gamepay_cli.readers.partitions import Findings
from gamepay_cli.readers.values.texts import as_text
from gamepay_cli.schemas import TAKES_PART

TOTAL = r"(?i)^((grand|sub|report) ?)?(totals?|sum|summe|gesamt(summe|ergebnis)?|合計)\s*:?$"
_OTHER_PLAYER = re.compile(
    r"(?i)(winner|loser|home|away|opponent|enemy|white|black|(player|user|p)[ _]?([0-9]+|[ab]))"
    r"([ _]?(player|user))?([ _]?id)?"
)
_LIST = r"""^[\[{]?([\w.:@'" -]+[,;|])+[\w.:@'" -]+[\]}]?$"""
_SAMPLE, _FEWEST_ROWS = 200, 20
CUT_SHORT = (
    "the file ends inside a cell, so it was cut off. Export it again or, if it is whole, end its "
    "last line."
)

# A GUID of zeros, the largest integers, Steam's account 0, and the words of trackers and servers.
_KNOWN = (
    r"(?i)^[{(<\[]?(0{8}(-?0{4}){3}-?0{12}|0000-0000|-1|2147483647|4294967295|9223372036854775807"
    r"|18446744073709551615|76561197960265728|unknown|anonymous|guest|undefined|null|none|nan|n/a"
    r"|not set|bot|\[object object\]|steam_id_(lan|pending))[})>\]]?$"
)
_FIELDS = ("player_id", "friend_id", "guild_id")
_SAMPLE_ROWS = 20_000


def is_cut_short(cells: pl.DataFrame) -> bool:
    """Whether the very last cell is only the start of one. Many editors write no final line end."""
    if cells.height <= _FEWEST_ROWS:
        return False
    column = cells.to_series(-1).fill_null("").str.strip_chars()
    last, above = column[-1], column[:-1].tail(10_000)
    lengths = above.str.len_chars()
    has_a_form = lengths.n_unique() == 1 and above.str.contains(r"^\d{4}-\d\d-|^\d{10,}$").all()
    return (lengths > len(last)).all() and (has_a_form or above.str.starts_with(last).any())


def ends_in_sums(cells: pl.DataFrame) -> bool:
    """Whether the last row is named as totals, and adds up a column or is no id as theirs are."""
    last = (str(column[-1] or "").strip() for column in cells)
    if cells.height < 3 or not re.match(TOTAL, next(filter(None, last), "")):
        return False
    if as_text(cells.to_series()).head(-1).str.contains(r"\d").fill_null(False).all():
        return re.match(TOTAL, str(cells.item(-1, 0)).strip()) is not None or _adds_up(cells)
    return _adds_up(cells)


def _adds_up(cells: pl.DataFrame) -> bool:
    columns = (as_text(column).cast(pl.Float64, strict=False) for column in cells)
    return any(it[-1] and math.isclose(it[-1], it[:-1].sum()) for it in columns)


def several_players(
    cells: pl.DataFrame,
    rows: pl.DataFrame,
    mapping: Mapping[str, tuple[str, ...]],
    ignored: Collection[str],
) -> Iterator[str]:
    """Reasons to think that a row holds several players. `rows` are the `cells` as parsed."""
    if "player_id" not in mapping or rows.height < 2:
        return
    is_lonely = "match_id" in rows and all(
        ids.is_unique().all() for ids in (rows["match_id"].head(_SAMPLE), rows["match_id"])
    )
    cells, rows = cells.head(_SAMPLE).drop(ignored), rows.head(_SAMPLE)
    for field in ("player_id", "friend_id"):
        name = mapping.get(field, [""])[0]
        if field in mapping and name in cells and _are_lists(rows[field], is_lonely):
            yield (
                f"the cells of {shortened(name)} look like lists. For a row for each item, add "
                f"{typed('--map', f'{field}={name}[]')}; if each is one id, "
                f"{typed('--ignore-column', name)}."
            )
    others = _alike(cells, rows["player_id"], mapping) if is_lonely else []
    both = [name for name in (*mapping["player_id"], *others) if name not in ignored]
    if is_lonely and both[1:]:
        yield (
            f"each match has only one player. If {' and '.join(both)} each hold one, add "
            f"{typed('--map', 'player_id=' + ','.join(both))}; if not, "
            f"{' '.join(typed('--ignore-column', name) for name in both[1:])}."
        )


def _are_lists(ids: pl.Series, is_lonely: bool) -> bool:
    """Whether ids look like lists. A name may hold one comma or bar, or start with a [tag]."""
    if not re.search("[,;|]", "".join(filter(None, ids.to_list()))):
        return False
    lists = ids.filter(ids.str.contains(_LIST))
    marks = lists.str.count_matches("[,;|]")
    is_common = 2 * len(lists) >= max(len(ids), 3)
    is_bracketed = lists.str.contains(r"^[\[{].*[\]}]$").all()
    return bool(is_common and (is_lonely or is_bracketed or marks.n_unique() > 1))


def _alike(
    cells: pl.DataFrame, ids: pl.Series, mapping: Mapping[str, tuple[str, ...]]
) -> list[str]:
    """The unread columns that are named like another player, or mostly hold the same ids."""
    taken = {name for used in mapping.values() for name in used}
    unread = (as_text(column) for column in cells if column.name not in taken)
    return [
        text.name
        for text in unread
        if _OTHER_PLAYER.fullmatch(text.name)
        or 2 * (text.is_in(ids.implode()) & (text != ids)).sum() >= len(ids)
    ]


class Placeholders:
    """Leaves out the rows of ids that stand for nobody, such as a GUID of zeros.

    It takes one partition's batches in turn. `kept` are the ids of --keep-id.
    """

    def __init__(self, kept: Collection[str], findings: Findings) -> None:
        self._kept, self._findings = {text.lower() for text in kept}, findings
        self._found: dict[str, set[str]] = {field: set() for field in _FIELDS}

    def without(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The other rows. Marked bots stay, since they take no part in any result."""
        counts = TAKES_PART if "is_bot" in rows else pl.lit(True)
        for field in (name for name in _FIELDS if name in rows and rows.height):
            ids = (
                rows.select(pl.col(field).filter(counts)).to_series()
                if "is_bot" in rows
                else rows[field]
            )
            self._found[field] |= {it for it in _suspects(ids) if it.lower() not in self._kept}
            for text in sorted(self._found[field]):
                kept = rows.filter(~(counts & (pl.col(field) == text)))
                self._findings.left_out["with a placeholder id"] += rows.height - kept.height
                warning = (
                    f"rows with the {field} {shortened(text)!r} are left out, since it stands for "
                    f"nobody. If it is real, add {typed('--keep-id', text)}."
                )
                self._findings.warnings[warning], rows = None, kept
        return rows


def _suspects(ids: pl.Series) -> set[str]:
    found = set(ids.filter(ids.str.contains(f"{_KNOWN}|^0+$")).unique())
    zeros = {text for text in found if len(text) < 32 and not text.strip("0")}
    if len(ids) < 100 and not zeros:
        return found
    counts = ids.gather_every(len(ids) // _SAMPLE_ROWS + 1).value_counts(sort=True, name="rows")
    texts, rows = counts.filter(~pl.nth(0).is_in(found - zeros)).get_columns()
    if len(texts) >= 20 and _stands_out(texts, rows):
        found.add(texts[0])
        zeros.discard(texts[0])
    return found - zeros if zeros and _is_numbered_from_zero(texts) else found


def _stands_out(texts: pl.Series, rows: pl.Series) -> bool:
    """Whether the commonest id has far more rows than the next, and is not just a keen player's."""
    if not texts[0].strip("0"):
        return bool(rows[0] >= max(5 * rows[1], 10))
    if rows[0] < max(10 * rows[1], 0.05 * int(rows.sum())):
        return False
    shapes = 2 * texts.str.len_chars() + texts.str.contains(r"\d")
    is_odd = not (shapes[1:] == shapes[0]).any() and texts[1:].str.contains(r"\d").all()
    # Among numbered players the first have short ids, and may well be the keenest.
    is_early = len(texts[0]) < len(texts[1]) and texts[0][-1].isdigit()
    return (is_odd and not is_early) or (len(texts[0]) > 4 and len(set(texts[0])) == 1)


def _is_numbered_from_zero(texts: pl.Series) -> bool:
    """Whether the other ids are numbers that may well reach down to 0."""
    numbers = texts.filter(~texts.str.contains("^0+$")).cast(pl.UInt64, strict=False)
    if 2 * numbers.null_count() > len(numbers):
        return False
    ordered = numbers.drop_nulls().sort()
    if ordered.is_empty() or ordered[0] < 1000:
        return True
    return bool(ordered[0] < 10**6 and ordered[0] * len(ordered) < 10 * ordered[-1])
