"""Turns a batch of cells into rows of a table, and sets the bad rows aside."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from gamepay_cli.readers import ad_costs
from gamepay_cli.readers.batch import FAULTS, Batch, Cells, numbered, quoted, typed
from gamepay_cli.readers.mapping import TITLED_CURRENCY, Destination
from gamepay_cli.readers.partitions import Findings
from gamepay_cli.readers.row_checks import TOTAL, ends_in_sums, several_players
from gamepay_cli.readers.values.numbers import in_one_currency, parse_attribute, parse_numbers
from gamepay_cli.readers.values.texts import (
    NO_VALUE,
    NULLS,
    as_name,
    as_text,
    parse_flags,
    parse_ids,
)
from gamepay_cli.readers.values.times import parse_times
from gamepay_cli.schemas import FLAG, MONEY_TABLES, NUMBER, TIME

_Mapping = dict[str, tuple[str, ...]]
_TOTALS = "of totals"
_SPECTATORS = ["spectator", "spectators", "spec", "observer", "observers"]


@dataclass(frozen=True)
class Cleaner:
    """Maps and parses the batches of one partition, and notes in `findings` what it meets."""

    target: Destination
    findings: Findings
    has_real_nulls: bool = True
    """Whether the format can tell a missing value from the text NA."""
    is_point_usual: bool = True
    is_plain: bool = False
    """Whether the rows come straight from a file, and no vendor's rules have chosen them."""

    def clean(self, batch: Batch) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The good rows, with all of the table's fields, and the faults in order of line."""
        if not self.has_real_nulls and ends_in_sums(batch.rows):
            self.findings.left_out[_TOTALS] += 1
            batch = batch.taking(numbered(0, len(batch.lines) - 1))
        mapping, is_costs = self.mapping(batch), self.target.table == "costs" and len(batch.lines)
        batch = self._costs_alone(batch, mapping) if is_costs else batch
        rows, currencies, cells = self.parse(batch, mapping)
        days = self._periods(batch, rows, cells) if is_costs else None
        if self.is_plain:
            self.check(batch.rows, rows, mapping)
        faults = batch.faults
        if any(column.flaws for column in cells.values()):
            faults, is_good = self._faults(batch, rows, cells)
            rows, currencies = rows.filter(is_good), currencies.filter(is_good)
            days = None if days is None else days.filter(is_good)
        if self.target.table in MONEY_TABLES:
            self.findings.currencies.update(currencies.drop_nulls().unique())
        return rows if days is None else ad_costs.spread(rows, days), faults

    def _costs_alone(self, batch: Batch, mapping: _Mapping) -> Batch:
        rows, _, cells = self.parse(batch, mapping)
        attributes = [name for name in mapping if name not in self.target.schema.fields]
        is_total = ad_costs.are_totals(batch.rows, rows, attributes)
        is_free = ad_costs.have_no_cost(cells["amount"]) & ~is_total
        for why, found in (_TOTALS, is_total), ("with no cost", is_free):
            if found.any():
                self.findings.left_out[why] += int(found.sum())
        return batch.taking(~(is_total | is_free))

    def _periods(
        self, batch: Batch, rows: pl.DataFrame, cells: dict[str, Cells]
    ) -> pl.Series | None:
        """How many days each row of costs covers, if the file says. Their ends join the cells."""
        if not (name := ad_costs.end_column(batch.rows.columns, cells["time"].values.name)):
            return None
        ends = cells["time, last"] = Cells(batch.rows[name], batch.lines)
        return ad_costs.period_days(rows["time"], self._parse("time", ends), ends)

    def parse(
        self, batch: Batch, mapping: _Mapping
    ) -> tuple[pl.DataFrame, pl.Series, dict[str, Cells]]:
        """Every row, good or bad; each one's currency; and the cells, with their flaws."""
        cells = self._cells(batch, mapping)
        fields = self.target.schema.fields
        rows = pl.DataFrame(
            self._parse(name, cells[name]).alias(name)
            if name in cells
            else pl.repeat(None, len(batch.lines), dtype=fields[name], eager=True).alias(name)
            for name in [*fields, *sorted(cells.keys() - fields.keys())]
        )
        for name in self.target.schema.required.keys() & cells.keys():
            cells[name].reject(rows[name].is_null(), self._lacks(name, cells[name]))
        if self.target.table == "payments":
            rows = _as_payments(rows, batch, mapping)
        return *self._derive(rows, cells), cells

    def mapping(self, batch: Batch) -> _Mapping:
        """The columns of each field. Refuses a batch that lacks a required one."""
        columns = batch.rows.columns
        mapping = self.target.mapping(columns)
        if len(batch.lines) or (columns and self._are_all_named):
            self.target.require(columns, mapping)
        self.findings.mapping.update(mapping)
        self.findings.columns.update(dict.fromkeys(columns))
        return mapping

    @property
    def _are_all_named(self) -> bool:
        """Whether a batch with no rows has every column. It lacks those inside lists or cells."""
        source = self.target.source
        return not (source.where or any(mark in "".join(source.map.values()) for mark in ".["))

    def _lacks(self, name: str, cells: Cells) -> str:
        if name != "player_id" or not self.target.table:
            return f"gives no {name}. Fill it in"
        test = typed("--where", f"{quoted(cells.values.name)} IS NOT NULL")
        return f"gives no {name}. Fill it in, or leave anonymous rows out with {test}"

    def check(self, written: pl.DataFrame, rows: pl.DataFrame, mapping: _Mapping) -> None:
        """Note the signs that rows are not what they are taken for."""
        findings, target = self.findings, self.target
        ignored = target.ignored(written.columns)
        if not findings.value_counts.rows:
            findings.doubts |= dict.fromkeys(several_players(written, rows, mapping, ignored))
        names = mapping.get("event", ()) if target.table == "events" else ()
        unread = {*target.unused(written.columns, mapping), *names} - ignored
        findings.value_counts.add(
            target.table, [x for x in written if x.name in unread], rows, names
        )

    def _cells(self, batch: Batch, mapping: _Mapping) -> dict[str, Cells]:
        source = self.target.source
        values = {name: _joined(batch.rows, used) for name, used in mapping.items()}
        for name, constant in source.set.items():
            if self.target.accepts(name):
                same = pl.repeat(constant, len(batch.lines), dtype=pl.String, eager=True)
                values[name] = same.alias(f"--set {name}")
        return {name: Cells(column, batch.lines) for name, column in values.items()}

    def _parse(self, name: str, cells: Cells) -> pl.Series:
        source, conventions = self.target.source, self.findings.conventions
        kind = self.target.schema.fields.get(name)
        nulls = source.null or (() if self.has_real_nulls else NULLS)
        if kind is None:
            return parse_attribute(cells, conventions, nulls, self.is_point_usual)
        if kind == TIME:
            return parse_times(cells, source, conventions, may_be_never=name != "time")
        if kind == NUMBER:
            return parse_numbers(cells, conventions, source.null, self.is_point_usual)
        if kind == FLAG:
            return parse_flags(cells, source.null)
        if name in ("event", "currency"):
            return as_name(cells.values, nulls)
        if name == "transaction_id":
            # Taken for an id, a word for none would make one purchase of all that share it.
            nulls = (*nulls, *NO_VALUE)
        ids = parse_ids(cells, nulls)
        if name == "server_id" and 0 < ids.null_count() < len(ids) and not source.null:
            self._notice_region(cells)
        return ids

    def _notice_region(self, cells: Cells) -> None:
        if not self.has_real_nulls and (as_text(cells.values) == "NA").any():
            advice = "Add --null NULL if it is a server's name, or --null NA if it means none."
            self.findings.doubts[f"the server NA could be North America. {advice}"] = None

    def _derive(
        self, rows: pl.DataFrame, cells: dict[str, Cells]
    ) -> tuple[pl.DataFrame, pl.Series]:
        """The rows with what follows from their fields, and each one's currency."""
        if self.target.table == "costs" and "amount" in cells:
            titled = TITLED_CURRENCY.search(cells["amount"].values.name)
            rows = rows.with_columns(pl.col("currency").fill_null(titled[1])) if titled else rows
        if self.target.table in MONEY_TABLES:
            return in_one_currency(rows, cells.get("amount"), self.target.source)
        if "team" in cells and "is_spectator" in self.target.schema.fields:
            teams = rows["team"].unique()
            watching = teams.filter(teams.str.to_lowercase().is_in(_SPECTATORS)).to_list()
            flag = pl.when(pl.col("team").is_in(watching)).then(True).otherwise("is_spectator")
            rows = rows.with_columns(is_spectator=flag) if watching else rows
        if "left_at" in cells and "left_at" in self.target.schema.fields:
            cells["left_at"].reject(
                rows["left_at"] < rows["time"], "is before the time of joining. Mend the row"
            )
        return rows, pl.Series(dtype=pl.String).clear(rows.height)

    def _faults(
        self, batch: Batch, rows: pl.DataFrame, cells: dict[str, Cells]
    ) -> tuple[pl.DataFrame, pl.Series]:
        """The faults, and which rows are good. In text, a blank row or one of totals is neither."""
        is_good = pl.repeat(True, len(batch.lines), eager=True)
        if not self.has_real_nulls:
            lacks = rows.select(pl.any_horizontal(pl.col(*self.target.schema.required).is_null()))
            first = pl.select(pl.coalesce(as_text(column) for column in batch.rows)).to_series()
            is_total = first.str.contains(TOTAL).fill_null(False) & lacks.to_series()
            self.findings.left_out[_TOTALS] += int(is_total.sum())
            is_good = first.is_not_null() & ~is_total
        faults, is_good = first_faults((cells[name] for name in sorted(cells)), rows, is_good)
        return pl.concat([batch.faults, faults]).sort("line", maintain_order=True), is_good


def first_faults(
    columns: Iterable[Cells], rows: pl.DataFrame, is_good: pl.Series
) -> tuple[pl.DataFrame, pl.Series]:
    """The first fault of each bad row among those marked good, and which rows stay good."""
    faults = [pl.DataFrame(schema=FAULTS)]
    for cells in columns:
        for is_flawed, reason in cells.flaws:
            found = pl.DataFrame({"line": cells.lines}).with_columns(
                column=pl.lit(cells.values.name),
                reason=pl.lit(reason),
                value=as_text(cells.values).fill_null(""),
                player_id=rows["player_id"] if "player_id" in rows else pl.lit(None, pl.String),
            )
            faults.append(found.filter(is_flawed & is_good))
            is_good &= ~is_flawed
    return pl.concat(faults).sort("line", maintain_order=True), is_good


def _as_payments(rows: pl.DataFrame, batch: Batch, mapping: _Mapping) -> pl.DataFrame:
    """Makes refunds negative, and numbers an order's later items, so that they are no repeats."""
    if batch.refunds is not None:
        refunded = 0 - pl.col("amount").fill_null(0).abs()
        rows = rows.with_columns(amount=pl.when(batch.refunds).then(refunded).otherwise("amount"))
    if batch.items is not None and any(mark in mapping.get("amount", [""])[0] for mark in "[,"):
        item = (
            pl.when(batch.items > 0).then(pl.format("#{}", batch.items + 1)).otherwise(pl.lit(""))
        )
        is_of_order = "[]" not in mapping.get("transaction_id", [""])[0]
        rows = rows.with_columns(pl.col("transaction_id") + item) if is_of_order else rows
    return rows


def _joined(rows: pl.DataFrame, columns: tuple[str, ...]) -> pl.Series:
    """One column, or the text of several with spaces between."""
    first, *others = (rows.get_column(name) for name in columns)
    for other in others:
        # A spreadsheet keeps a date as its midnight, and a clock time on its day zero.
        date = as_text(first).str.replace(r" 00:00:00(\.0+)?$", "")
        first = date + " " + as_text(other).str.replace(r"^1899-12-3[01] ", "")
    return first.alias("+".join(columns))
