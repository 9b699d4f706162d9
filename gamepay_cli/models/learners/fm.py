"""The factorization machine of Fang et al. (Eq. 3 to 6), fitted by stochastic gradient descent.

As a learner, it sees each feature cut into bins of about equal size.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gamepay_cli.compiled.jit import in_parallel
from gamepay_cli.compiled.simd import LANES, aligned_floats
from gamepay_cli.errors import DataError
from gamepay_cli.graph.csr import Floats
from gamepay_cli.models.encoding import CODE_COUNT, Codes, code_counts, look_up
from gamepay_cli.models.learners.fm_kernels import (
    Parameters,
    Rule,
    copy_rows,
    room_for,
    run_epoch,
    score_rows,
)
from gamepay_cli.models.learners.members import Examples, Fitted, Trial, relevelled_log_loss
from gamepay_cli.settings import Settings

MAX_FACTORS = 255
LOSSES = ("logistic", "square")

# Guessing the base rate loses less than 0.7 a row under either loss.
_EXPLODED_LOSS = 5.0
_EXPLODED_PARAMETER = 1e3
# The standard deviation of a row's score before training, which sets the size of the first factors.
_FIRST_SPREAD = 0.05
BINS = 8
_MAX_EPOCHS = 100
# k, λ and η. The first two have the paper's k and λ, and `auto` tries only the first.
_SEARCH = (
    (10, 0.1, 0.001),
    (10, 0.1, 0.004),
    (10, 0.02, 0.002),
    (4, 0.5, 0.002),
    (15, 0.004, 0.002),
)
# Square loss has about eight times the curvature of logistic loss, and needs shorter steps.
_STEP_SCALE = {"logistic": 1.0, "square": 0.125}


class DivergenceError(DataError):
    """The parameters blew up instead of settling."""


@dataclass(frozen=True)
class FmRows:
    """Sparse rows with equally many entries. A column occurs at most once in a row."""

    columns: NDArray[np.int32]
    """(rows, fields)"""
    values: Floats | None
    """In the shape of `columns`. None stands for all ones."""
    width: int

    def __post_init__(self) -> None:
        if self.columns.ndim != 2:
            raise ValueError("The columns must be a matrix.")
        if self.values is not None and self.values.shape != self.columns.shape:
            raise ValueError("The values must have the shape of the columns.")
        columns = self._stored_columns()
        if columns.size and not 0 <= columns.min() <= columns.max() < self.width:
            raise ValueError(f"Every column must be from 0 to {self.width - 1}.")

    def __len__(self) -> int:
        return len(self.columns)

    @classmethod
    def from_dense(cls, matrix: ArrayLike) -> "FmRows":
        values = np.ascontiguousarray(matrix, np.float32)
        width = values.shape[1]
        return cls(np.broadcast_to(np.arange(width, dtype=np.int32), values.shape), values, width)

    def arrays(self) -> tuple[NDArray[np.int32] | None, Floats | None]:
        """Contiguous columns and values for a kernel. Dense rows need no columns."""
        values = None if self.values is None else np.require(self.values, np.float32, ["C", "W"])
        is_dense = self._share_columns() and np.array_equal(self.columns[0], range(self.width))
        if is_dense and values is not None:
            return None, values
        return np.require(self.columns, np.int32, ["C", "W"]), values

    def _share_columns(self) -> bool:
        return len(self) > 0 and self.columns.strides[0] == 0

    def _stored_columns(self) -> NDArray[np.int32]:
        return self.columns[:1] if self._share_columns() else self.columns


@dataclass(frozen=True)
class FactorizationMachine:
    bias: float
    weights: Floats
    """(features,)"""
    factors: Floats
    """(features, factors)"""

    def predict(self, rows: FmRows) -> Floats:
        """Eq. 3 for each row: log-odds after logistic loss, and about 0 to 1 after square loss."""
        if rows.width != len(self.weights):
            raise ValueError(f"The rows have {rows.width} features, not {len(self.weights)}.")
        model, scores = _packed(self), np.empty(len(rows), np.float32)
        score = partial(score_rows, model, *rows.arrays())
        in_parallel(lambda start, stop: score(room_for(model), scores, start, stop), len(rows))
        return scores


@dataclass(frozen=True)
class FmOptions:
    factors: int = 10
    regularization: float = 0.01
    """The paper's λ: a penalty on the factors of a row's features, each time the row is seen."""
    learning_rate: float = 0.003
    epochs: int = 30
    loss: str = "logistic"
    seed: int = 0
    patience: int | None = 3
    """Stop after so many epochs in which the judge sees no gain. None runs every epoch."""

    def __post_init__(self) -> None:
        if not 1 <= self.factors <= MAX_FACTORS:
            raise ValueError(f"There must be from 1 to {MAX_FACTORS} factors.")
        if self.loss not in LOSSES:
            raise ValueError(f"The loss must be {' or '.join(LOSSES)}.")
        if self.epochs < 1 or self.learning_rate <= 0:
            raise ValueError("The epochs and the learning rate must be positive.")
        if self.regularization < 0:
            raise ValueError("A penalty cannot be negative.")


@dataclass(frozen=True)
class FmFit:
    machine: FactorizationMachine
    epochs: int
    """How many epochs made this machine."""
    quality: float
    """What the judge made of it; NaN without a judge."""


def fit_fm(
    rows: FmRows,
    labels: ArrayLike,
    options: FmOptions,
    judge: Callable[[FactorizationMachine], float] | None = None,
) -> FmFit:
    """Fit to labels of 0 and 1. With a judge (higher is better) and patience, keep the best epoch.

    A fit runs on one thread and shares nothing, so several can run at once.
    """
    targets = np.asarray(labels, np.float32)
    if not len(rows) or targets.shape != (len(rows),):
        raise ValueError("There must be at least one row, and one label for each.")
    random = np.random.default_rng(options.seed)
    start = _first_machine(rows, targets, options, random)
    machines = descend(start, rows, targets, random.permutation(len(rows)), options)
    if judge is None or options.patience is None:
        (last,) = deque(machines, maxlen=1)
        return FmFit(last, options.epochs, judge(last) if judge else math.nan)
    fits = (FmFit(machine, epoch, judge(machine)) for epoch, machine in enumerate(machines, 1))
    best = next(fits)
    for fit in fits:
        if fit.quality > best.quality:
            best = fit
        elif fit.epochs - best.epochs >= options.patience:
            break
    return best


def descend(
    start: FactorizationMachine,
    rows: FmRows,
    labels: Floats,
    order: NDArray[np.int64],
    options: FmOptions,
) -> Iterator[FactorizationMachine]:
    """The machine after each epoch of Eq. 6 over the rows in one order, as in Algorithm 1.

    Unlike there, four rows at a time are scored before any of them is learnt from, and four
    dense rows make one step.
    """
    model, (columns, values), labels = _packed(start), rows.arrays(), labels[order]
    columns = _in_order(columns, order, np.uint16 if rows.width <= 1 << 16 else np.int32)
    values = _in_order(values, order, np.float32)
    keep = np.float32(1 - 2 * options.learning_rate * options.regularization)
    rule = Rule(np.float32(options.learning_rate), keep, options.loss == "logistic")
    for epoch in range(1, options.epochs + 1):
        loss = run_epoch(model, columns, values, labels, rule, room_for(model))
        if not (loss < _EXPLODED_LOSS and np.abs(model.table).max(initial=0) < _EXPLODED_PARAMETER):
            raise DivergenceError(
                f"The factorization machine diverged in epoch {epoch} at a learning rate of "
                f"{options.learning_rate:g}. Lower --learning-rate, to "
                f"{options.learning_rate / 10:g} or less."
            )
        yield _unpacked(model)


def _in_order(matrix: NDArray[Any] | None, order: NDArray[np.int64], dtype: type) -> Any:
    """A copy that every epoch can read from start to end."""
    if matrix is None:
        return None
    copy: NDArray[Any] = np.empty((len(order), matrix.shape[1]), dtype)
    copy_rows(matrix, order, copy)
    return copy


def _first_machine(
    rows: FmRows, labels: Floats, options: FmOptions, random: np.random.Generator
) -> FactorizationMachine:
    """The base rate, with small random factors: from all zeros they would never move (Eq. 5)."""
    rate = (labels.sum(dtype=np.float64) + 0.5) / (len(labels) + 1)
    bias = math.log(rate / (1 - rate)) if options.loss == "logistic" else float(rate)
    products = max(math.comb(rows.columns.shape[1], 2), 1) * options.factors
    size = math.sqrt(_FIRST_SPREAD / math.sqrt(products))
    factors = random.normal(0, size, (rows.width, options.factors)).astype(np.float32)
    return FactorizationMachine(bias, np.zeros(rows.width, np.float32), factors)


def _packed(machine: FactorizationMachine) -> Parameters:
    width, factors = machine.factors.shape
    blocks = factors // LANES + 1
    side_by_side = np.zeros((width, blocks * LANES), np.float32)
    side_by_side[:, 0], side_by_side[:, 1 : factors + 1] = machine.weights, machine.factors
    table = aligned_floats((blocks, width, LANES))
    table[:] = side_by_side.reshape(width, blocks, LANES).swapaxes(0, 1)
    lanes = np.arange(blocks * LANES).reshape(blocks, LANES)
    is_weight, is_factor = lanes == 0, (lanes >= 1) & (lanes <= factors)
    bias = np.array([machine.bias], np.float32)
    return Parameters(bias, table, is_weight.astype(np.float32), is_factor.astype(np.float32))


def _unpacked(model: Parameters) -> FactorizationMachine:
    side_by_side = np.hstack(list(model.table))
    factors = side_by_side[:, 1 : int(model.is_factor.sum()) + 1]
    return FactorizationMachine(float(model.bias[0]), side_by_side[:, 0].copy(), factors.copy())


@dataclass(frozen=True)
class BinnedFm:
    bins: NDArray[np.int32]
    """(fields, 256): the machine's feature that each code switches on."""
    bias: NDArray[np.float64]
    weights: Floats
    factors: Floats

    def predict(self, codes: Codes) -> Floats:
        machine = FactorizationMachine(float(self.bias), self.weights, self.factors)

        def of_rows(start: int, stop: int) -> Floats:
            return machine.predict(_rows(self.bins, codes[start:stop]))

        return np.concatenate(in_parallel(of_rows, len(codes), 1 + len(codes) // 16_384))


def fm_trials(settings: Settings, codes: Codes, hidden: Sequence[int] = ()) -> list[Trial]:
    """The search over whatever the settings leave open, blind to the `hidden` fields."""
    names = ("factors", "regularization", "learning_rate")
    fixed = {name: value for name in names if (value := getattr(settings, name)) is not None}
    base = FmOptions(loss=settings.loss, seed=settings.seed, epochs=settings.epochs or _MAX_EPOCHS)
    base = replace(base, patience=None if settings.epochs else 3)
    searched: list[dict[str, Any]] = [
        dict(zip(names, (k, penalty, rate * _STEP_SCALE[settings.loss]), strict=True)) | fixed
        for k, penalty, rate in _SEARCH
    ]
    bins = _bins(code_counts(codes))
    bins[list(hidden)] = bins[list(hidden), :1]
    distinct = {replace(base, **choices): choices for choices in searched}
    return [
        Trial("fm", choices, partial(_fit, bins, options)) for options, choices in distinct.items()
    ]


def _fit(bins: NDArray[np.int32], options: FmOptions, train: Examples, held: Examples) -> Fitted:
    if train.steps:
        options = replace(options, epochs=train.steps, patience=None)
    held_rows = _rows(bins, held.codes)

    def judge(machine: FactorizationMachine) -> float:
        scores = machine.predict(held_rows)
        if options.loss == "square":
            return -float((scores - held.labels).var(dtype=np.float64))
        return -relevelled_log_loss(held.labels, scores)

    fit = fit_fm(_rows(bins, train.codes), train.labels, options, None if train.steps else judge)
    machine = fit.machine
    return Fitted(
        BinnedFm(bins, np.array(machine.bias), machine.weights, machine.factors), fit.epochs
    )


def _rows(bins: NDArray[np.int32], codes: Codes) -> FmRows:
    return FmRows(look_up(bins, codes), None, int(bins.max()) + 1)


def _bins(counts: NDArray[np.int64]) -> NDArray[np.int32]:
    """Unknown values get a bin of their own; so does a very common value, such as zero."""
    bins, current = np.empty(counts.shape, np.int32), 0
    for field, per_code in enumerate(counts.tolist()):
        bins[field, 0] = current
        current, left, free, filled = current + 1, sum(per_code[1:]), BINS, 0
        for code in range(1, CODE_COUNT):
            if filled and per_code[code] and filled + per_code[code] / 2 > left / free:
                current, left, free, filled = current + 1, left - filled, free - 1, 0
            bins[field, code] = current
            filled += per_code[code]
        current += 1
    return bins
