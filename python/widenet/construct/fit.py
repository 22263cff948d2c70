"""One hidden layer for a table of data."""

import itertools
import math
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..core.approximation import Approximation
from ..core.arguments import FLOAT64, Array, positive_integer
from ..core.extension import native
from ..core.limits import limits
from ..core.network import Network, shallow
from ..core.progress import progress_line, report
from ..core.tables import as_table
from .features import K, draw_neurons, rms, train_neurons
from .folds import Rows, Split, Table
from .least_squares import Weights, with_ones
from .neurons import check_universal

_WIDEST_CHOICE = 2048
# Multiply-adds for training neurons, which take about a second and a half on two cores.
_TRAINING_WORK = K("WORK", 1.3e11)
# Networks from several splits are averaged if each can have this many neurons.
_NARROWEST_MEMBER = 64


def fit(
    X: Any, y: Any, *, width: int | None = None, activation: str = "tanh", seed: int = 0
) -> Approximation:
    """Return a network with one hidden layer that predicts `y` from `X`.

    Its `.error` is the root mean square error on rows that played no part in any choice. Those
    rows then join the last solve for the readout. Columns need no scaling or cleaning, and memory
    grows with the square of the width but not with the rows.

    Args:
        X: (n, d) inputs, or (n,).
        y: (n,) or (n, m) targets.
        width: the number of neurons. By default, as many as help, up to 2,048.
        activation: any continuous one that is not a polynomial.
        seed: for the held-out rows and the neurons that are tried.
    """
    activation = check_universal(activation)
    width = None if width is None else positive_integer(width, "width")
    inputs, targets, scalar = as_table(X, y)
    if len(inputs) < 2:
        raise ValueError("fit needs at least 2 rows, to hold one out, but got 1 sample")
    columns = (width or _WIDEST_CHOICE) + targets.shape[1]
    limits.check("solved_columns", columns, "This fit", "Use fewer neurons or outputs")

    rng = np.random.default_rng(seed)
    table = Table(inputs, targets, rng)
    splits = table.splits(rng)
    averaged = width is None or width >= _NARROWEST_MEMBER * len(splits)
    members, squares = [], []
    with progress_line("fit") as line:
        for index, split in enumerate(splits):
            share = (width + index) // len(splits) if width and averaged else width
            member = _Member(table, split, activation, rng, line)
            members.append(member.fit(share, len(splits)))
            squares.append(member.test_squares)
    tested = np.concatenate([table.counts[split.test] for split in splits])
    error = math.sqrt(np.average(np.concatenate(squares), weights=tested)) * table.y_scale.max()
    network = _network(table, members if averaged else members[:1], scalar)
    return Approximation(network, None, error, "measured")


def _network(table: Table, members: list[Weights], scalar: bool) -> Network:
    """Return the mean of some networks, on the table's own scales."""
    W, b = table.frame.unfold(np.vstack([member.hidden for member in members]))
    v = np.vstack([member.readout[1:] for member in members]) * (table.y_scale / len(members))
    c = np.mean([member.readout[0] for member in members], axis=0) * table.y_scale + table.y_centre
    return shallow(W, b, v[:, 0] if scalar else v.T, c, members[0].activation)


class _Choice(NamedTuple):
    error: float
    width: int
    triangle: native.Triangle


class _Member:
    """The fit for one split of the table."""

    def __init__(
        self, table: Table, split: Split, activation: str, rng: np.random.Generator, line: Any
    ) -> None:
        self._table, self._split, self._activation = table, split, activation
        self._rng, self._line = rng, line
        self._train, self._tune = table.rows(split.train), table.rows(split.tune)

    def fit(self, width: int | None, members: int) -> Weights:
        table, split = self._table, self._split
        most = width or min(_WIDEST_CHOICE // members, 2 * len(split.train))
        report(self._line, "training neurons")
        trained, self._noise = train_neurons(
            self._train, self._tune, self._activation, most, _TRAINING_WORK / members, self._rng
        )
        self._trained = trained.width
        hidden = self._fill(trained, most)
        held_out = np.union1d(split.tune, split.test)
        rows = itertools.chain([self._train], table.beyond_sample(held_out, copies=False))
        if width is None and table.is_sampled:
            # The full table takes long, so the sample shows first how wide is worth trying.
            hidden = hidden[: max(2 * self._choose(hidden, [self._train], True).width, 256)]
        _, size, triangle = self._choose(hidden, rows, width is None)

        self._add(triangle, hidden, table.rows(np.setdiff1d(split.tune, split.train)))
        # This is measured as it will be used: with the scaling folded in, and its rounding.
        network = _network(table, [self._solve(triangle, hidden[:size])], scalar=False)
        errors = (network(table.inputs[split.test]) - table.targets[split.test]) / table.y_scale.max()
        self.test_squares: Array = np.square(np.nan_to_num(errors).clip(-1e100, 1e100)).mean(axis=1)
        self._add(triangle, hidden, table.rows(np.setdiff1d(split.test, split.train)))
        for chunk in table.beyond_sample(held_out, copies=True):
            self._add(triangle, hidden, chunk)
        return self._solve(triangle, hidden[:size])

    def _fill(self, trained: Weights, width: int) -> Array:
        """Add drawn neurons up to `width`, as sharp as did best in narrow trials."""
        count = width - trained.width
        if not count:
            return trained.hidden
        points, seed = self._train.points, self._rng.integers(2**62)

        def with_drawn(count: int, sharpness: float) -> Array:
            drawn = draw_neurons(trained, points, count, sharpness, np.random.default_rng(seed))
            return np.vstack([trained.hidden, drawn])

        trial_rows = [Rows(*(part[:3000] for part in self._train))]
        errors = {
            sharpness: self._choose(with_drawn(min(count, 400), sharpness), trial_rows, False).error
            for sharpness in (0.5, 1, 2, 4, 8)
        }
        if os.environ.get("V"): print("  S", {k: f"{v:.2g}" for k, v in errors.items()})
        return with_drawn(count, K("SHARP", 1.2) * min(errors, key=errors.__getitem__))

    def _add(self, triangle: native.Triangle, hidden: Array, rows: Rows) -> None:
        scales = np.sqrt(rows.counts)[:, None]
        triangle.add_features(with_ones(rows.points), rows.targets, scales, hidden, self._activation)

    def _solve(self, triangle: native.Triangle, hidden: Array) -> Weights:
        return Weights(self._activation, hidden, hidden != 0, triangle.solve(len(hidden) + 1))

    def _choose(self, hidden: Array, chunks: Iterable[Rows], any_width: bool) -> _Choice:
        """Return the ridge, and perhaps the width, that is best on the tuning rows.

        A larger ridge is only more rows, and a narrower layer is a corner of the same triangle.
        """
        triangle, total = native.Triangle(len(hidden) + 1, self._tune.targets.shape[1]), 0.0
        for chunk in chunks:
            self._add(triangle, hidden, chunk)
            total += chunk.counts.sum()
            report(self._line, f"{len(hidden):,} neurons, {total:,.0f} rows")
        widths = {len(hidden)}
        if any_width:
            widths |= {self._trained} | {w for w in 2 ** np.arange(3, 12) if self._trained < w < len(hidden)}

        frame = self._table.frame
        farness = float((np.abs(frame.origin) / frame.scale)[np.ptp(self._table.inputs, axis=0) > 0].max(initial=0))
        rounding = float(np.finfo(FLOAT64).eps) * (4 + farness) * math.sqrt(total)
        ridge = max(rounding, K("R0", 1e-4) * self._noise)
        applied = np.zeros(len(hidden) + 1)
        best, worse = None, 0
        while worse < 2 and ridge < 1e5:
            wanted = np.full(len(applied), ridge)
            wanted[1 : 1 + self._trained] = min(ridge, max(K("FR", 0.3) * self._noise, rounding))
            wanted[0] = rounding
            triangle.add_diagonal(np.sqrt(wanted**2 - applied**2))
            applied, ridge = wanted, ridge * 7
            errors = {w: rms(self._solve(triangle, hidden[:w]), self._tune) for w in sorted(widths)}
            # More neurons must earn their place.
            size = next(w for w in errors if errors[w] <= 1.02 * min(errors.values()))
            error = min(errors.values())
            if os.environ.get("V") and len(hidden) > 1000: print(f"  R {ridge/7:.2g} {error:.3g}")
            if best is None or error <= 1.01 * best.error:
                best = _Choice(min(error, best.error if best else error), int(size), triangle.copy())
            worse = worse + 1 if error > 1.5 * best.error else 0
        assert best is not None
        return best
