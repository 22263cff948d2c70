"""Growing one hidden layer until it meets a tolerance.

Each round adds neurons greedily, refines all of them, and tests the result on new points. The
worst of those join the rows that are fitted. Errors here are in units of the tolerance.
"""

import math
from dataclasses import replace

import numpy as np

from ...assess.probes import far_along, suspects
from ...assess.valleys import probe_valleys
from ...core.arguments import Array
from ...core.network import Network
from ...core.progress import progress_line
from ...problem.approximation import Approximation
from ...solvers.candidates import propose
from ...solvers.frames import Frame
from ...solvers.least_squares import LeastSquares, ShallowWeights
from ...solvers.transforms import Links
from ..coordinates import choose_coordinates, readout_targets, still_covering
from ..request import Request
from ..selection import ModelSelection
from .gradients import GradientRows, ValueRows
from .policy import GRADIENTS, ROWS, STALL, STEPS
from .stalls import StallWatch
from .stored import StoredRows
from .structure import find_structure


class Growth:
    """One run of the method."""

    def __init__(self, request: Request) -> None:
        from scipy.stats import qmc

        samples, rng = request.samples, request.rng
        self._samples, self._request, self._rng = samples, request, rng
        self._selection = ModelSelection(request)
        self._gradients = (
            GradientRows(samples, request.derivatives) if request.derivatives else None
        )
        d = samples.target.dimension
        self._sobol = qmc.Sobol(d, seed=rng)
        self._spare = np.empty((0, d))
        self._rows, self._importance = np.empty(0, np.intp), np.empty(0)
        self._spread_rows, self._is_confined = 0, False
        self._frame = Frame.around(samples.target)
        self._selection.hold_out()
        self._stored = StoredRows(samples)
        self._add_rows(self._stored.first())
        first = max(ROWS.first, ROWS.first_per_input * d)
        self._add_spread_rows(int(min(first, ROWS.first_share * samples.max_calls)))
        outputs = samples.values.shape[1]
        self._links = Links.identity(outputs)
        self._fit = LeastSquares(ShallowWeights.empty(request.activation, d, outputs), rng)
        self._load_rows()
        spare = self._selection.budget.spare
        self._probe(min(ROWS.first_probes, ROWS.first_probe_share * samples.max_calls, spare))
        self._links = choose_coordinates(request)
        self._frame = find_structure(request, self._links)
        inputs = d if self._frame.basis is None else len(self._frame.basis)
        self._fit.weights = ShallowWeights.empty(request.activation, inputs, outputs)
        self._load_rows()

    def run(self) -> Approximation:
        fit, selection = self._fit, self._selection
        progress, pruned, restarted = StallWatch(), False, False
        with progress_line("approximate") as self._report:
            while True:
                self._refine(STEPS.steps)
                errors = self._test()
                if errors.max() <= selection.goal:
                    if not pruned and fit.work < STEPS.too_long_to_prune:
                        self._prune()
                        pruned = True
                    refutations = self._request.prover.refutations
                    if model := selection.submit(self._network()):
                        return model
                    errors = self._errors()
                    if errors.max() > STALL.new_feature and (
                        self._request.prover.refutations > refutations or not restarted
                    ):
                        progress, pruned, restarted = StallWatch(), False, True
                error = float(errors.max())
                selection.remember(self._network(), error)
                progress.note(errors, fit.work)
                if self._is_hopeless(progress, errors):
                    return self._conclude()

                if error > ROWS.overfitted * max(self._fitted_error(), selection.goal):
                    self._add_spread_rows(min(int(ROWS.more * self._spread_rows), ROWS.most_more))
                self._promote_worst()
                is_fitted = self._fitted_error() <= STEPS.fitted_enough * selection.goal
                if not is_fitted or progress.idle_rounds > STEPS.idle_without_growth:
                    distance = math.log(max(error / selection.goal, 1))
                    share = STEPS.least_growth + STEPS.growth_per_log * distance
                    self._grow(min(share, STEPS.most_growth), progress.idle_rounds)
                else:
                    self._load_rows()

    def _is_hopeless(self, progress: StallWatch, errors: Array) -> bool:
        """Return whether to give up. A stall first drops any structure that was assumed."""
        error, work = float(errors.max()), self._fit.work
        # A fit that cannot follow its own rows is not short of them, and may be torn between them.
        is_torn = (
            progress.idle_rounds > GRADIENTS.idle_rounds
            and error < ROWS.overfitted * self._fitted_error()
        )
        if is_torn and self._gradients and self._gradients.distrust():
            progress.restart(work)
        nearness = self._selection.nearness_to_rounding(error)
        patience = STALL.patience
        if nearness > STALL.near_rounding:
            patience *= STALL.patience_near_rounding
        elif error < STALL.near:
            patience *= STALL.patience_when_near
        if self._fit.weights.width == self._most_width():
            patience = 0
        if nearness == math.inf and work > STALL.work_past_rounding:
            return True
        if progress.idle_rounds > STALL.fewest_idle and self._selection.jumps_near(
            self._samples.points[errors.argmax()]
        ):
            return True
        if self._frame.is_plain:
            return progress.has_stalled(patience)
        if progress.idle_rounds > STALL.idle_with_structure or progress.has_stalled(patience):
            self._forget_structure()
            progress.restart(work)
        return False

    def _fitted_error(self) -> float:
        is_joint = self._samples.claimed is not self._samples
        return float(np.abs(self._fit.all_residuals if is_joint else self._fit.residuals).max())

    def _network(self) -> Network:
        weights = self._fit.weights
        readout = weights.readout * self._unit
        readout[0] += self._centre
        return self._request.network(*self._frame.unfold(weights.hidden), readout, self._links)

    def _errors(self) -> Array:
        errors: Array = (self._samples.claimed.errors(self._network()) / self._aims).max(axis=1)
        return errors

    def _add_rows(self, rows: Array) -> None:
        self._rows = np.append(self._rows, rows)
        self._importance = np.append(self._importance, np.ones(len(rows)))

    def _add_spread_rows(self, count: int) -> None:
        """Fit `count` more points, spread evenly but denser towards the faces."""
        samples, spare = self._samples, self._selection.budget.spare
        count = int(min(count, spare + samples.stored))
        if count < 1:
            return
        while len(self._spare) < count:  # Sobol points are balanced in powers of two.
            self._spare = np.vstack(
                [self._spare, self._sobol.random(self._sobol.num_generated or ROWS.first)]
            )
        unit, self._spare = self._spare[:count], self._spare[count:]
        unit = 0.5 - 0.5 * np.cos(np.pi * unit)  # Fits are worst at the edges: Chebyshev's density.
        if self._frame.basis is not None:
            unit[::2] = far_along(self._frame.basis, unit[::2], self._rng)
        if self._is_confined:
            near = int(ROWS.confined_share * count)
            unit[:near] = self._near_hard_rows(near)
        total = math.inf if self._is_confined else self._spread_rows + count
        stored, unit = self._stored.standing_in(unit, total, spare >= 1)
        unit, before = unit[: int(min(len(unit), spare))], samples.count
        samples.probe(unit, self._rng)
        self._add_rows(np.append(stored, np.arange(before, samples.count)))
        self._spread_rows += count if spare >= count else len(stored) + len(unit)

    def _near_hard_rows(self, count: int) -> Array:
        """Return points of the unit cube around the rows that hold most of the loss."""
        rng, odds = self._rng, np.square(self._errors()[self._rows]) * self._importance + 1e-300
        rows = rng.choice(self._rows, count, p=odds / odds.sum())
        centres = self._samples.target.to_unit(self._samples.points[rows])
        distances = 10 ** -rng.uniform(*ROWS.confined_decades, (count, 1))
        near: Array = np.clip(centres + distances * rng.normal(size=centres.shape), 0, 1)
        return near

    def _load_rows(self) -> None:
        samples, frame = self._samples, self._frame
        network = self._network() if self._gradients and self._fit.weights.width else None
        self._aims, self._links = self._request.claim_aims(), still_covering(self._links, samples)
        readouts, allowed = readout_targets(self._request, self._links, self._rows)
        # With a relative tolerance, rows differ in the error that they allow the readout.
        self._unit = np.maximum(allowed.min(axis=0), STEPS.least_strictness * allowed.max(axis=0))
        strictness = np.minimum(self._unit / allowed, 1)
        self._centre = readouts.min(axis=0) / 2 + readouts.max(axis=0) / 2
        targets = (readouts - self._centre) / self._unit
        # The ridge keeps the readout from cancelling so much that rounding shows. Inputs far from
        # the origin have fewer digits to spare.
        farness = float((np.abs(frame.origin) / frame.scale).max())
        rounding = float(np.finfo(self._request.dtype).eps) * (
            STEPS.rounding + STEPS.rounding_per_scale * farness
        )
        weights = self._fit.weights
        size = max(float(np.abs(targets).max()), 1)
        misfit = math.sqrt(np.mean(np.square(self._fit.all_residuals))) if weights.width else size
        # Exponentials can only work by cancelling.
        ridge = (
            0
            if weights.activation == "exp"
            else STEPS.ridge * max(misfit, STEPS.least_misfit) / size
        )
        decay = STEPS.decay * misfit / math.sqrt(STEPS.decay_width + weights.width)
        points = frame.coordinates(samples.target.chart.coordinates(samples.points[self._rows]))
        derivatives = None
        if self._gradients:
            rows = ValueRows(
                self._rows, self._importance, strictness, self._unit, frame, self._links
            )
            derivatives = self._gradients.beside(rows, network, weights.count)
        penalties = max(ridge, rounding), decay
        self._fit.set_rows(points, targets, self._importance, *penalties, strictness, derivatives)

    def _refine(self, steps: int) -> None:
        fit = self._fit
        slow = 0
        for _ in range(steps):
            self._report(f"{fit.weights.width} neurons, {self._fitted_error():.3g} x tolerance")
            if self._fitted_error() < STEPS.well_inside * self._selection.goal:
                break
            gain = fit.refine()
            slow = slow + 1 if gain < STEPS.slow_gain else 0
            if gain == 0 or slow == STEPS.slow_steps:
                break

    def _probe(self, count: float) -> None:
        if count >= 1:
            self._request.interim.offer(network := self._network())
            probe_valleys(network, self._samples.claimed, ROWS.in_valleys * count, self._rng)
            unit = suspects(network, self._samples.target, int(count), self._rng)
            self._samples.probe(unit, self._rng)

    def _test(self) -> Array:
        """Return the errors on all samples, after adding new ones."""
        wanted = max(ROWS.tested * len(self._rows), ROWS.fewest_tested)
        known = self._samples.count
        self._probe(min(wanted, ROWS.test_share * self._selection.budget.spare))
        errors = self._errors()
        if self._samples.count > known and self._samples.target.dimension in ROWS.confined_inputs:
            self._is_confined |= errors.max() > ROWS.confined * np.median(errors[known:])
        return errors

    def _promote_worst(self) -> None:
        """Lean the fit towards its largest errors, among its own rows and the other samples."""
        errors = self._errors()
        fitted = errors[self._rows]
        typical = np.sqrt(np.mean(np.square(fitted))) + 1e-300
        leaning = self._importance**ROWS.fading * np.maximum(fitted / typical, ROWS.least_factor)
        self._importance = np.minimum(leaning / leaning.mean(), ROWS.most_importance)
        errors[self._rows] = 0
        least = min(ROWS.promoted_above * typical, ROWS.promoted_near_largest * errors.max())
        bad = np.flatnonzero(errors > least)
        # A confined error takes many rounds, in which a share of all the rows would compound.
        rows = self._spread_rows if self._is_confined else len(self._rows)
        most = max(int(ROWS.promoted * rows), ROWS.fewest_promoted)
        if len(bad) > most:
            # Searches leave clusters of samples, so rows are drawn, and not just ranked.
            odds = np.square(errors[bad] / errors.max())
            drawn = self._rng.choice(bad, most, replace=False, p=odds / odds.sum())
            bad = np.union1d(drawn, errors.argmax())
        self._add_rows(bad)

    def _most_width(self) -> int:
        return self._request.max_width or STEPS.default_max_width

    def _grow(self, share: float, idle_rounds: int) -> None:
        fit = self._fit
        width, is_far = fit.weights.width, self._fitted_error() > STEPS.far_if_confined
        share *= STEPS.growth_if_confined if self._is_confined and not is_far else 1
        count = min(
            max(math.ceil(share * width), 1 if width < 2 else 2), self._most_width() - width
        )
        each = fit.weights.count / width if width else fit.points.shape[1] + 1
        worth, most_worth = self._gradients.worth() if self._gradients else (1, 1)
        wanted = ROWS.per_weight * each * (width + count) / worth
        self._add_spread_rows(math.ceil(wanted - self._spread_rows))
        if self._spread_rows < wanted:  # The budget of calls is nearly spent.
            unused = np.setdiff1d(np.arange(self._samples.count), self._rows)
            self._add_rows(unused[: max(int(wanted) - len(self._rows), 0)])
            count = min(
                count, int(most_worth * len(self._rows) / (ROWS.fewest_per_weight * each)) - width
            )
        self._load_rows()
        if count > 0:
            candidates = int(np.clip(STEPS.candidates_each * count, *STEPS.candidates))
            links, at_faces = self._frame.links, int(STEPS.at_faces * candidates)
            fit.grow(*propose(fit, candidates, links, self._rng, at_faces), count)
        if self._is_confined and is_far and idle_rounds <= STEPS.idle_if_confined:
            fit.prune(int(STEPS.pruned_if_confined * width), STEPS.loss_if_confined * fit.loss)
        else:
            fit.prune(int(STEPS.pruned * width), STEPS.pruning_loss * fit.loss)

    def _prune(self) -> None:
        """Drop neurons for as long as refining the rest repairs the loss, within a work limit."""
        fit = self._fit
        work = STEPS.pruning_share * fit.work + STEPS.least_pruning_work
        limit = fit.work + min(work, STEPS.most_pruning_work)
        count = math.ceil(STEPS.pruned * fit.weights.width)
        while 0 < count <= fit.weights.width and fit.work < limit:
            kept = fit.weights
            fit.prune(count)
            for _ in range(STEPS.repairs):
                self._refine(STEPS.steps // 2)
                error = self._errors().max()
                if not self._selection.goal < error < STEPS.beyond_repair or fit.work > limit:
                    break
                self._promote_worst()
                self._load_rows()
            if self._errors().max() > self._selection.goal:
                fit.adopt(kept.hidden, kept.free)
                fit.weights = kept
                count //= 2

    def _forget_structure(self) -> None:
        weights = self._fit.weights
        hidden = self._frame.on_axes(weights.hidden)
        self._fit.weights = replace(weights, hidden=hidden, free=np.ones(hidden.shape, bool))
        self._frame = Frame.around(self._samples.target)
        self._load_rows()

    def _conclude(self) -> Approximation:
        most = self._most_width()
        is_spent = self._fit.weights.width >= STALL.spent_width * most
        return self._selection.finish(most if is_spent else None)
