"""The paper's LSTM: layers of 32 and 8 units, trained by Adam at 0.001. Needs the `lstm` extra."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from gamepay_cli.mobility.history import Floats, Longs, Mask

UNITS = (32, 8)
LEARNING_RATE = 0.001
STEPS_PER_ROUND, MAX_ROUNDS, PATIENCE = 50, 24, 3
# Paths are packed end to end, so that one compiled step serves paths of any length.
SEQUENCE_LENGTH = 32
SEQUENCES_PER_BATCH = 8

_OPTIMIZER = optax.adam(LEARNING_RATE)


class PaceLstm(eqx.Module):  # type: ignore[misc]
    """Reads a path from its root, and gives each move's log-odds of being late."""

    layers: tuple[Any, ...]
    head: Any

    def __init__(self, width: int, key: Any) -> None:
        first, second, third = jax.random.split(key, 3)
        self.layers = (
            eqx.nn.LSTMCell(width, UNITS[0], key=first),
            eqx.nn.LSTMCell(UNITS[0], UNITS[1], key=second),
        )
        self.head = eqx.nn.Linear(UNITS[1], "scalar", key=third)

    def __call__(self, sequence: Any, goes_on: Any) -> Any:
        """`goes_on` is 0 where a path starts, which clears the memory."""

        def advance(states: Any, step: Any) -> tuple[Any, Any]:
            signal, keep = step
            new_states = []
            for layer, (hidden, memory) in zip(self.layers, states, strict=True):
                new_states.append(layer(signal, (hidden * keep, memory * keep)))
                signal = new_states[-1][0]
            return new_states, self.head(signal)

        blank = [(jnp.zeros(units), jnp.zeros(units)) for units in UNITS]
        return jax.lax.scan(advance, blank, (sequence, goes_on))[1]


def late_chances(
    matrix: Floats, is_late: Mask, paths: Longs, sides: tuple[Mask, Mask, Mask], seed: int
) -> Floats:
    """The chances for the last of three sets of paths: to learn from, to stop by, and to test."""
    logged = np.sign(matrix) * np.log1p(np.abs(matrix))
    mean, scale = logged[sides[0]].mean(axis=0), logged[sides[0]].std(axis=0)
    table = np.column_stack([(logged - mean) / np.where(scale > 1e-9, scale, np.inf), is_late])
    (learned, _), (checked, _), (tested, slots) = (_packed(table[s], paths[s]) for s in sides)
    model = _trained(learned, checked if len(checked) else learned, seed)
    chances = np.concatenate([_chances(model, batch) for batch in _batches(tested)])
    return chances.ravel()[slots].astype(np.float64)


def _packed(table: Floats, paths: Longs) -> tuple[Any, Longs]:
    """Whole batches of sequences, and each row's slot in them. Only a longer path is cut.

    A slot holds the features, the label, whether a path goes on there, and whether it is filled.
    """
    starts = np.flatnonzero(np.diff(paths, prepend=-1))
    slots, end = np.empty(len(paths), np.int64), 0
    for start, length in zip(starts, np.diff(starts, append=len(paths)), strict=True):
        if end % SEQUENCE_LENGTH + length > SEQUENCE_LENGTH:
            end += -end % SEQUENCE_LENGTH
        slots[start : start + length] = np.arange(end, end + length)
        end += length
    end += -end % (SEQUENCE_LENGTH * SEQUENCES_PER_BATCH)
    sequences = np.zeros((end, table.shape[1] + 2), np.float32)
    sequences[slots, :-2], sequences[slots, -2:] = table, 1
    sequences[slots[starts], -2] = 0
    return sequences.reshape(-1, SEQUENCE_LENGTH, sequences.shape[1]), slots


def _batches(sequences: Any) -> Any:
    return sequences.reshape(-1, SEQUENCES_PER_BATCH, *sequences.shape[1:])


def _trained(learned: Any, checked: Any, seed: int) -> Any:
    """The model of the round with the least loss on `checked`."""
    model, state = _untrained(learned.shape[2] - 3, jax.random.key(seed))
    random, best, losses = np.random.default_rng(seed), model, []
    for _ in range(MAX_ROUNDS):
        for batch in random.integers(len(learned), size=(STEPS_PER_ROUND, SEQUENCES_PER_BATCH)):
            model, state = _step(model, state, learned[batch])
        losses.append(sum(float(_checked_loss(model, batch)) for batch in _batches(checked)))
        rounds_since_best = len(losses) - 1 - np.argmin(losses)
        if rounds_since_best == 0:
            best = model
        elif rounds_since_best == PATIENCE:
            break
    return best


def _log_odds(model: Any, sequences: Any) -> Any:
    return jax.vmap(model)(sequences[..., :-3], sequences[..., -2])


def _loss(model: Any, sequences: Any) -> Any:
    losses = optax.sigmoid_binary_cross_entropy(_log_odds(model, sequences), sequences[..., -3])
    return jnp.mean(losses * sequences[..., -1])


def _start(width: int, key: Any) -> tuple[Any, Any]:
    model = PaceLstm(width, key)
    return model, _OPTIMIZER.init(model)


def _descend(model: Any, state: Any, sequences: Any) -> tuple[Any, Any]:
    updates, state = _OPTIMIZER.update(jax.grad(_loss)(model, sequences), state)
    return optax.apply_updates(model, updates), state


_untrained = jax.jit(_start, static_argnums=0)
_step = jax.jit(_descend)
_checked_loss = jax.jit(_loss)
_chances = jax.jit(lambda model, sequences: jax.nn.sigmoid(_log_odds(model, sequences)))
