"""Choosing among kernels and links for one group of outputs, and weighting those that remain."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arguments import Array
from ..core.deadline import check_deadline
from .chaos import POLICY as CHAOS
from .chaos import sparse_terms
from .covariance import Kernel
from .likelihood import maximise, negative_log_prior
from .process import Link, Process
from .slopes import Slopes


@dataclass(frozen=True)
class KrigingPolicy:
    """Set by `bench/run few_calls`."""

    # A step costs the cube of the rows, so the race has this many, or this many an input.
    racing_rows: int = 200
    racing_rows_per_input: int = 6
    # The steps that every structure gets, and those that the few best then get.
    first_steps: int = 22
    finalists: int = 3
    final_steps: int = 45
    # With more rows, the best of those go on with up to this many, for steps * rows^2 of this work.
    polished: int = 2
    polishing_rows: int = 1000
    polishing_work: float = 3e6
    # The additive model's degree: this many for each row and input, within limits.
    degrees_per_row: float = 1.0
    degrees: tuple[int, int] = 6, 24
    # A ridge has a free weight for each input, which flatters its likelihood by this many nats
    # each, and its leave-one-out error likewise. It needs this many rows for each.
    ridge_optimism: float = 2
    ridge_rows: float = 3
    most_ridges: int = 3
    # A process's weight is exp(-misfit / (temperature * rows)) / (leave-one-out error)^power. The
    # likelihood alone would prefer logarithms that fit the small values, and miss the large.
    temperature: float = 0.3
    power: float = 8
    least_weight: float = 0.05
    # Logarithms are tried where the largest value is between these multiples of the least.
    log_ratios: tuple[float, float] = 1.1, 1e200
    # Outputs get kernels of their own, up to this many. Beyond it, neighbours share one.
    most_groups: int = 4
    # The logarithm of the noise's share at the start, for exact values and for measured ones.
    first_noise: tuple[float, float] = -12, -4
    # The most derivatives in the race, in polishing, and in the end. `bench/run derivatives`.
    racing_slopes: int = 160
    polishing_slopes: int = 400
    most_slopes: int = 1200
    # They are dropped if that leaves this share of the leave-one-out error. It must be small, since
    # hyperparameters that have seen only the values flatter that error more.
    without_slopes: float = 0.1


POLICY = KrigingPolicy()


_Entry = tuple[Kernel, Link]


def _entries(processes: list[Process]) -> list[_Entry]:
    return [(process.kernel, process.link) for process in processes]


class Race:
    """Successive halving among kernels, for one group of outputs."""

    def __init__(
        self,
        points: Array,
        values: Array,
        units: Array,
        columns: Array,
        jacobians: Array | None = None,
    ) -> None:
        self._jacobians = jacobians
        self._points, self._values, self._units, self._columns = points, values, units, columns
        n, d = points.shape
        self._order = np.random.default_rng(0).permutation(n)
        self._racing = min(n, max(POLICY.racing_rows, POLICY.racing_rows_per_input * d))
        self._racing = min(self._racing, POLICY.polishing_rows)
        self._slopes = self._slopes_at(np.arange(n), POLICY.most_slopes)
        self._count = n + (len(self._slopes.at) if self._slopes else 0)
        self._degree = int(np.clip(POLICY.degrees_per_row * self._count / d, *POLICY.degrees))
        own = values[:, columns]
        least, most = np.abs(own).min(axis=0), np.abs(own).max(axis=0)
        has_logs = (np.sign(own) == np.sign(own[0])).all(axis=0)
        has_logs &= (most / POLICY.log_ratios[0] > least) & (most / POLICY.log_ratios[1] < least)
        self._links = [Link.fitted(values, columns, is_log=False)]
        if has_logs.any():
            self._links.append(Link.fitted(values, columns[has_logs], is_log=True))

    def _slopes_at(self, rows: Array, most: int) -> Slopes | None:
        return None if self._jacobians is None else Slopes.chosen(self._jacobians[rows], most)

    def _whole(self, kernel: Kernel, link: Link) -> Process:
        return Process(kernel, link, self._points, self._values, self._slopes)

    def resumed(self, processes: list[Process]) -> list[_Entry]:
        """Return the entries for earlier processes, or none unless they cover every output."""
        entries = [
            (self._suited(process.kernel), link)
            for process in processes
            for link in self._links
            if process.link.is_log == link.is_log
            and process.link.columns[0] == link.columns[0]
            and (self._slopes is not None or "slope_noise" not in process.kernel.blocks)
        ]
        return (
            entries if any(len(link.columns) == len(self._columns) for _, link in entries) else []
        )

    def _suited(self, kernel: Kernel) -> Kernel:
        """Return the kernel with a noise for the slopes, if there are any."""
        if self._slopes is None:
            return kernel
        return replace(kernel, blocks={"slope_noise": np.array([-9.0])} | kernel.blocks)

    def fresh(self, noise: float) -> list[_Entry]:
        d = self._points.shape[1]
        # Two random points are then about one length scale apart.
        scales = np.full(d, 0.5 - math.log(d) / 2)
        plain = {"scales": scales, "rough": np.array([-3.0, 1]), "noise": np.array([noise])}
        plain["offset"] = np.zeros(1)
        warped = plain | {"warps": np.zeros(d)}
        # With many inputs, the likelihood has no slope from the other starts towards a bowl.
        bowl = {"effects": scales + 2, "decays": np.full(d, -0.1), "noise": np.array([-3.0])}
        bowl["offset"] = np.array([4 + math.log(d)])
        kernels = [
            Kernel(plain, self._degree),
            Kernel(warped | {"bends": np.full(d, -1.5)}, self._degree),
            Kernel(warped | {"effects": scales, "decays": np.full(d, -1.0)}, self._degree),
            *([Kernel(plain | bowl, 2)] if d > 2 else []),
        ]
        entries = [(kernel, link) for link in self._links for kernel in kernels]
        for link in self._links if d > 1 and self._count >= POLICY.ridge_rows * d else []:
            centred = self._points - self._points.mean(axis=0)
            slopes = np.linalg.lstsq(centred, link.forward(self._values), rcond=None)[0]
            if self._jacobians is not None:  # Their main direction is the active subspace.
                slopes = np.nan_to_num(self._jacobians[:, link.columns[0]], posinf=0, neginf=0).T
            ridge = np.linalg.svd(slopes, full_matrices=False)[0][:, :1].T
            entries.append((Kernel(plain | {"scales": scales - 1.5, "ridges": ridge}, 2), link))
        return entries

    def polynomials(self) -> list[_Entry]:
        """Return an entry with a sparse polynomial for its trend, if any term is worth having."""
        rows, link = np.sort(self._order[: POLICY.polishing_rows]), self._links[0]
        terms = sparse_terms(self._points[rows], link.forward(self._values[rows]))
        scales = np.full(d := self._points.shape[1], 0.5 - math.log(d) / 2)
        sizes = {"trend": [3.0], "offset": [6.0], "noise": [-12.0], "rough": [-3.0, 1]}
        blocks = {"scales": scales} | {name: np.array(size) for name, size in sizes.items()}
        return [(Kernel(blocks, 2, terms), link)] if len(terms) else []

    def _enriched(self, kernel: Kernel) -> Kernel:
        """Return the kernel with a little of each structure that it lacks."""
        scales = kernel.blocks["scales"]
        extra = {
            "warps": np.zeros(len(scales)),
            "bends": np.full(len(scales), -2.5),
            "effects": np.full(len(scales), scales.max() - 1),
            "decays": np.full(len(scales), -1.0),
        }
        blocks = extra | kernel.blocks | {"noise": kernel.blocks["noise"] + 2}
        if 0 < len(ridges := blocks.get("ridges", scales[:0])) < POLICY.most_ridges:
            blocks["ridges"] = np.vstack([ridges, np.exp(scales) * (-1) ** np.arange(len(scales))])
        return replace(kernel, blocks=blocks, degree=self._degree)

    def run(self, entries: list[_Entry], earlier: list[_Entry]) -> list[Process]:
        """Return the finalists, conditioned on all the rows."""
        rows = np.sort(self._order[: self._racing])
        entries = [(self._suited(kernel), link) for kernel, link in entries]
        if (
            is_whole := len(rows) == len(self._order)
            and self._count - len(rows) <= POLICY.racing_slopes
        ):
            entries = earlier + entries
        first = [self._improved(entry, rows, POLICY.first_steps) for entry in entries]
        entries = _entries(self._best(first, rows, POLICY.finalists))
        entries.append((self._enriched(entries[0][0]), entries[0][1]))
        second = [self._improved(entry, rows, POLICY.final_steps) for entry in entries]
        if is_whole:
            return self._best(second, rows, POLICY.finalists)
        # The earlier finalists have seen more rows than the race has, so they skip it.
        entries = _entries(self._best(second, rows, POLICY.finalists)) + earlier
        whole = [self._whole(*entry) for entry in entries]
        return self.polish(_entries(self._leading(whole)))

    def polish(self, entries: list[_Entry]) -> list[Process]:
        """Return processes on all the rows, after as many more steps as their cost allows."""
        rows = np.sort(self._order[: POLICY.polishing_rows])
        count = len(rows) + min(self._count - len(self._order), POLICY.polishing_slopes)
        steps = min(POLICY.first_steps, int(POLICY.polishing_work / count**2))
        slopes = self._slopes_at(rows, POLICY.polishing_slopes)
        kernels = [self._fitted(entry, rows, steps, slopes) for entry in entries]
        pairs = zip(kernels, entries, strict=True)
        return [self._whole(kernel, link) for kernel, (_, link) in pairs]

    def _leading(self, processes: list[Process]) -> list[Process]:
        """Return the few best, less any that would have no weight."""
        rows = np.arange(len(self._points))
        best = self._best(processes, rows, POLICY.polished)
        return [p for p, row in zip(best, self._weights(best, rows), strict=True) if row.any()]

    def _fitted(self, entry: _Entry, rows: Array, steps: int, slopes: Slopes | None) -> Kernel:
        check_deadline()
        kernel, link = entry
        observed = link.observations(self._values[rows], slopes)
        return maximise(kernel, self._points[rows], observed, steps, slopes)

    def _improved(self, entry: _Entry, rows: Array, steps: int) -> Process:
        slopes = self._slopes_at(rows, POLICY.racing_slopes)
        kernel = self._fitted(entry, rows, steps, slopes)
        return Process(kernel, entry[1], self._points[rows], self._values[rows], slopes)

    def _losses(self, processes: list[Process], rows: Array) -> Array:
        """Return the (processes, outputs) negative log weights, from 0 for the best."""
        losses = np.full((len(processes), self._values.shape[1]), math.inf)
        for loss, process in zip(losses, processes, strict=True):
            columns, kernel = process.link.columns, process.kernel
            optimism = POLICY.ridge_optimism * np.size(kernel.blocks.get("ridges", ()))
            optimism += 0 if kernel.terms is None else CHAOS.optimism * len(kernel.terms)
            misfits = process.misfits + negative_log_prior(kernel) + optimism
            errors = np.abs(process.residuals / self._units[rows][:, columns]) + 1e-300
            largest = errors.max(axis=0)
            log_rms = np.log(largest) + np.log(np.square(errors / largest).mean(axis=0)) / 2
            loss[columns] = misfits / (POLICY.temperature * len(rows))
            loss[columns] += POLICY.power * (log_rms + optimism / len(rows))
        losses = losses[:, self._columns]
        relative: Array = losses - losses.min(axis=0)
        return relative

    def _best(self, processes: list[Process], rows: Array, count: int) -> list[Process]:
        """Return the `count` best, and beyond that any that is the best for some output."""
        losses = self._losses(processes, rows).min(axis=1)
        order = np.argsort(losses, kind="stable")[: max(count, int((losses == 0).sum()))]
        return [processes[i] for i in order]

    def _weights(self, processes: list[Process], rows: Array) -> Array:
        weights = np.exp(-self._losses(processes, rows))
        weights[weights < POLICY.least_weight] = 0
        shares: Array = weights / weights.sum(axis=0)
        return shares

    def weighted(self, processes: list[Process]) -> list[tuple[Process, Array]]:
        weights = self._weights(processes, np.arange(len(self._points)))
        return [
            (process, row[np.isin(self._columns, process.link.columns)])
            for process, row in zip(processes, weights, strict=True)
            if row.any()
        ]
