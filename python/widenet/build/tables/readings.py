"""The choice between two readings of groups that were only inferred.

New rows may come from new groups, and then what sets a group apart is noise. Or they may come from
the same ones, and then it is signal. The claim is for new groups, which is the higher, but the
network must not lose what the rows plainly hold.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ...assess.generalization import FitEvidence, Predictor, fitted_error, held_out_error
from ...assess.levels import Levels
from ...core.arguments import Array
from ...core.network import Network
from .clocks import clock_of, regroup_by_time
from .grouping import Grouping, Kind, variance_within
from .policy import READING, SAMPLE
from .sample import RowSample

Fit: TypeAlias = tuple[Network, FitEvidence]


def fit_best_reading(
    sample: RowSample, grouping: Grouping, levels: Levels, fit_by: Callable[[Grouping], Fit]
) -> Fit:
    """Return a network and its evidence. `fit_by` cross-validates with a grouping."""
    network, evidence = first = fit_by(grouping)
    if (clock := clock_of(sample, grouping, levels)) is not None:
        blocks = regroup_by_time(sample, clock, network)
        if blocks is None:
            note = (
                f"the rows are in order of input {clock}, and it is for new rows within its range"
            )
            return network, replace(evidence, note=note)
        if blocks.kind is Kind.BLOCKS:
            return fit_by(blocks)  # What a fit by rows would add was found to be noise.
        return _better(blocks, fit_by(blocks), first, fit_by)
    if (
        grouping.kind in (Kind.PANELS, Kind.CLUSTERS, Kind.BLOCKS)
        and grouping.count <= SAMPLE.most_groups_for_folds
        and variance_within(sample, grouping) > READING.varied
        and not grouping.holds_duplicates
        and fitted_error(*first).max() > READING.exact
    ):
        return _better(grouping, first, fit_by(Grouping.by_setting(sample.rows)), fit_by)
    return first


def _better(
    grouping: Grouping, by_group: Fit, by_row: Fit, fit_by: Callable[[Grouping], Fit]
) -> Fit:
    network, evidence = by_group
    within = np.maximum(fitted_error(*by_row), held_out_error(by_row[1]))
    coarse = np.maximum(fitted_error(*by_group), within)
    gain = _ratio(coarse, within)
    if gain > READING.gains[0]:
        # Fits that are tuned as `by_row` was show how it does on groups that it has not seen.
        _, unseen = fit_by(replace(grouping, tunes_by_row=True, rows_are_independent=True))
        loss = _ratio(held_out_error(unseen), held_out_error(evidence))
        if gain > min(loss * loss, READING.gains[1]):
            network, own = by_row
            members: list[Predictor] = [*unseen.members, network]
            evidence = replace(unseen, members=members, squares_beyond=own.squares_beyond)
            coarse = within
    other = f"among those of the table it is about {(coarse * evidence.scale).max():.3g}"
    return network, replace(evidence, note=f"{evidence.note}; {other}")


def _ratio(errors: Array, others: Array) -> float:
    """Return the largest ratio of (m,) scaled errors, with none counting as better than exact."""
    return float((errors / np.maximum(others, READING.exact)).max())
