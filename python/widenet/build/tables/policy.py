"""The numbers that steer `fit`. Those that decide its claim are in `assess/margins.py`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SamplePolicy:
    """Which rows are held in memory, and which of those are held out."""

    # Neurons are trained, and held-out rows are drawn, from a sample of at most this many rows.
    rows: int = 30_000
    # Other rows are scaled in batches of about this many values, which stay in cache.
    batch_values: int = 2**18
    fewest_batch_rows: int = 1024
    # Columns are scaled without this share at each end, so outliers do not squeeze the rest.
    trimmed: float = 0.02
    # If that leaves under this share of a column's range, the column is its outliers.
    least_trimmed_range: float = 1e-9
    # A neuron's value is off by about this many epsilons, so columns must vary by more.
    rounding_epsilons: int = 4
    # Up to this many groups, one held-out part says too little, so every group takes a turn.
    most_groups_for_folds: int = 1500
    folds: int = 5
    # Beyond that, one group in this many tunes the fit, and as many test it.
    held_out_one_in: int = 14
    # Rows beyond the sample make up for holding out more of it.
    sampled_held_out_one_in: int = 4
    # Cases with this many exact copies each have no noise to guard against, and none is held out.
    repeated_copies: float = 2.0


@dataclass(frozen=True)
class NeighbourPolicy:
    """When rows count as near duplicates, or as a cluster."""

    # The neighbours that are looked up for each row.
    neighbours: int = 12
    # A k-d tree is slow past this many inputs and rows. Then some scouts show first whether it is
    # needed: whether doubling the neighbours ever multiplies their distance by `jump`.
    cheap_inputs: int = 3
    cheap_rows: int = 1500
    scouts: int = 64
    jump: float = 1.45
    # Past this many inputs, a neighbour may be 1 + slack times as far as the true one.
    exact_inputs: int = 6
    slack: float = 1.0
    # Neighbours this many times nearer than the next are near duplicates.
    gap: float = 3.0
    # They matter only if most rows have some. By chance, 44% of rows on a line do.
    duplicated_share: float = 0.55
    # Scattered rows in two or more inputs are all connected through this many neighbours each.
    connecting: tuple[int, ...] = (8, 3)
    # So are they through this many mutual ones, which do not bridge clusters that touch.
    connecting_mutually: int = 6
    # With fewer clusters, or a larger one, they are the population and new rows fall in them too.
    fewest_clusters: int = 8
    largest_share: float = 0.3
    # An input with under this share of its variance within groups is a trait of the group.
    trait_variance: float = 0.01
    # Twice the neighbours are twice as far on a curve, and 1.4 times on a surface.
    curve_growth: float = 1.7
    # A curve falls apart by chance, into pieces about 3 radii apart. Clusters are further.
    curve_separation: float = 6.0
    # So few clusters may be classes, which must be learnt even if none predicts another,
    most_classes: int = 32
    # unless they are this many radii apart, as repeated readings are.
    class_separation: float = 25.0
    # Up to this many for each class of a classifier are the classes, and are not held out whole.
    clusters_per_class: int = 2


@dataclass(frozen=True)
class ReadingPolicy:
    """Whether groups that were only inferred are the population, or a sample of it."""

    # They are the population if there are at most this many, of this many rows on average.
    most_groups: int = 12
    fewest_rows: int = 20
    # Clusters that are fewer radii apart than this may each be several that touch,
    separation: float = 5.0
    # which does not matter if this share of an output's variance lies within them.
    all_within: float = 0.9
    # Their rows are more than repeated readings if they hold this share of an output's variance.
    least_varied: float = 0.002
    # From this share, a fit that is tuned for new groups may lose signal, so both fits are made.
    varied: float = 0.05
    # The one that learns each group is returned if it is this many times better within them. From
    # the lower gain, the gain must also exceed the square of the loss on new groups.
    gains: tuple[float, float] = (1.5, 4.0)
    # A fit within this share of the outputs' spread has lost nothing that is worth a second.
    exact: float = 1e-4


@dataclass(frozen=True)
class SeriesPolicy:
    """When the order of the rows matters, and how long a block of them is."""

    # An input is serial if its correlation from row to row is above this,
    correlation: float = 0.6
    # and above this many standard errors of the correlation of independent rows,
    standard_errors: float = 3.5
    # and its mean squared change grows by this factor over this many rows. Sorting the rows by
    # something else correlates an input too, but equally at every short lag.
    growth: float = 2.0
    lag: int = 6
    # That mean leaves out this share of the changes, which may be jumps from class to class.
    jumps: float = 0.25
    # An input restarts if they raise the mean this many times. Normal steps raise it 2.7 times.
    restart: float = 8.0
    # Each lag that is tried is this many times the last.
    lag_step: float = 1.2
    # Fewer groups than this cannot show whether they form a series, so their rows are asked.
    fewest_groups: int = 50
    # An input that turns back fewer times is a sweep, or a function of one.
    fewest_turns: int = 3
    # In shorter runs of rows, an input may rise or fall by chance.
    shortest_run: int = 3
    # Noise lingers if its roughness grows by a factor in this range from each of these lags to the
    # next. It is 3 for a random walk, 1 for white noise and 81 for a smooth curve.
    noise_lags: tuple[int, ...] = (1, 3, 9)
    noise_growth: tuple[float, float] = (1.4, 8.0)
    # With fewer rows, white noise could pass that test by chance.
    fewest_for_noise: int = 100
    # Below this share of the output's spread, residuals may be the network's own rounding.
    least_noise: float = 1e-4
    # A block spans this many correlation times, so that few of its rows are near its ends.
    correlation_times: float = 10.0
    # Up to this many series may take turns, row by row. So many first rows show whether they do.
    most_interleaved: int = 64
    interleaved_rows: int = 2000
    # An input with fewer values is a category that the rows are sorted by, and no clock.
    fewest_ticks: int = 16
    # A clock with ties numbers batches if each effect misses the line through its neighbours by
    # this share of a step, in mean squares. That is 3/4 for white noise and 1/2 for a random walk,
    batch_roughness: float = 0.25
    # and by this many times the variance of a batch's mean. Chance gives 1.5.
    batch_significance: float = 6.0
    # The effect is a mean over this many rows, at up to this many ticks.
    effect_rows: int = 16
    effect_ticks: int = 256
    # Two for each fold.
    fewest_blocks: int = 10


@dataclass(frozen=True)
class NeuronPolicy:
    """How neurons are trained, and how the rest are drawn."""

    # Multiply-adds for training, which take about half a second on two cores.
    work: float = 4e10
    # A round adds this share of the neurons, and at least a pair, which can make a bump.
    growth: float = 0.4
    fewest_added: int = 2
    # It chooses each from this many candidates. The limits keep that useful and cheap.
    candidates_each: int = 4
    candidates: tuple[int, int] = (64, 256)
    # More rows than this steer no better. They double after each round that fails.
    rows_per_weight: int = 6
    fewest_rows: int = 1500
    # A round ends after this many steps, or one that removes less than this share of the loss.
    steps: int = 6
    least_step_gain: float = 1e-3
    # Training ends after this many rounds that each leave this share of the tuning error,
    patience: int = 3
    stalled: float = 0.99
    # or at the error that rounding leaves.
    exact: float = 1e-14
    # The penalties on the readout and on steepness, as multiples of the noise in one row.
    ridge: float = 0.3
    decay: float = 0.7
    # Drawn neurons fill in smooth remainders, so they are gentler than the median trained one,
    sharpness: float = 0.6
    # with this deviation in the logarithm, so that they serve several scales.
    sharpness_spread: float = 0.6
    # This share follow a trained neuron, with this much of a second, to make cross terms.
    inherited_share: float = 0.3
    blend: float = 0.5
    # A random part of up to this size reaches directions that training missed.
    jitter: float = 0.05
    # Neurons along the axes are nearly straight, but not so flat that a ridge mutes them.
    axis_sharpness: float = 0.3
    # They join a sample's trained neurons if those leave this share of the outputs' spread.
    noisy: float = 0.5
    # Greedy growth misses a bowl in many inputs, of which each neuron explains too little. So a
    # layer with one neuron of this sharpness at each of these places on each axis is tried too,
    additive_sharpness: float = 0.4
    additive_places: tuple[float, ...] = (-1.5, 0, 1.5)
    # from this many inputs, and growth starts again from it if it leaves this share of the error.
    additive_inputs: int = 8
    additive_gain: float = 0.7
    # It has at most this many neurons, and a first ridge that only keeps the solve regular.
    most_additive: int = 600
    additive_ridge: float = 1e-6
    # Gradients are taken at as many rows as this many values allow, for memory's sake.
    gradient_values: int = 2**22
    fewest_gradients: int = 16


@dataclass(frozen=True)
class DepthPolicy:
    """When several hidden layers are tried, and how they are trained. `bench/run fit_depth`."""

    most: int = 16
    # One layer within this share of the outputs' spread has done well, and is left alone.
    good_enough: float = 1e-5
    # Otherwise depth must leave this share of its misfit on the tuning rows.
    gain: float = 0.7
    # Up to this many times that misfit counts as the same.
    alike: float = 1.2
    # With more inputs, the first layer alone has more weights than a step moves.
    most_inputs: int = 100
    # The layers of the dense start, if no depth is given.
    layers: int = 5
    # The rows that starts are shaped on.
    start_rows: int = 3000
    # Multiply-adds for each start that lasts. The winner gets as many again, with the outer rows.
    work: float = 1.3e11
    # Each stage doubles the work. A start drops out once it cannot catch the leader at its pace,
    stages: int = 7
    # and the race ends after two stages that each leave this share of the misfit.
    stalled: float = 0.9
    # A round has this many steps, each with so many corrections. A stage ends after some idle
    # rounds, or near the Gram matrix's rounding.
    steps: int = 10
    corrections: int = 4
    patience: int = 3
    exact: float = 1e-8
    # A round fits at least this many rows, and this many for each weight.
    fewest_rows: int = 800
    rows_per_weight: int = 6
    # They grow by the second factor if the tuning error is the first factor above their own.
    overfitted: float = 1.4
    more_rows: float = 1.4
    # The penalties, as a share of one layer's: at least this, since they bias a product of weights
    # more, and this times the weights for each row.
    penalties: float = 0.5
    penalty_per_share: float = 2.0
    # Steps gain more than neurons do, so it widens only if its work grows by this factor before
    # its loss falls to this share.
    slow_work: float = 1.4
    fast_gain: float = 0.4
    # It then gains this share of its weights, or at least so many, within two limits.
    growth: float = 0.15
    least_growth: int = 25
    fewest_rows_per_weight: float = 3
    most_weights: int = 1200
    # A larger network must lower the misfit by this power of its size.
    size_power: float = 0.25


@dataclass(frozen=True)
class ReadoutPolicy:
    """How the width and the ridge penalty are chosen."""

    # The widths that are tried double, up to one whose factor takes 32 MB.
    widths: tuple[int, ...] = tuple(2**k for k in range(3, 12))
    # Past twice as many neurons as rows, the fit hardly changes.
    neurons_per_row: int = 2
    # The folds' networks are averaged if each can have this many neurons.
    narrowest_averaged: int = 64
    # A whole table can use more neurons than its sample does: this many times, and at least this.
    beyond_sample_growth: int = 2
    beyond_sample_width: int = 256
    # The ridges that are tried, as multiples of the trained neurons' error, and the step between.
    ridges: tuple[float, float] = (1e-3, 1e4)
    ridge_step: float = 10.0
    # Errors within tie / (tuning rows + tie_rows) differ by chance, and go to the simpler fit.
    tie: float = 0.5
    tie_rows: int = 25
    # An error this many times the best is past the minimum.
    past_minimum: float = 1.15
    # With one input, the last ridge rises if that brings the fit this many times nearer to the
    # straight lines between the rows.
    tamer: float = 2.0


@dataclass(frozen=True)
class JackknifePolicy:
    """Which rows are left out of the readout in turn, when a single split would miss them."""

    # The rows of highest leverage: this many, but few enough that the test still speaks for most.
    rows: int = 192
    most_share: float = 0.08
    # Each batch costs a solve. With fewer, a row would too often lose its neighbours as well.
    batches: int = 6
    # A rival's neurons are trained without this many of them, or both would bend alike to them all.
    hidden_batches: int = 2
    # A deep one also lacks this many of a peak's highest rows, and must guess how it goes on.
    hidden_peaks: int = 4
    # Leverage only ranks rows, so the trained neurons and this many more will do,
    drawn_neurons: int = 96
    # and a random projection to this many numbers.
    projection: int = 16
    # A layer that uses fewer drawn neurons than this is also compared with a second training,
    spare_neurons: int = 256
    # unless its error is already this share of the outputs' spread, which outer rows cannot triple.
    most_noise: float = 0.1


@dataclass(frozen=True)
class SlopePolicy:
    """How derivatives join the values. Set by `bench/run fit_designs`."""

    # They can determine more weights, so training may take this many times the work.
    more_work: float = 2
    # The readouts of all the folds get about this many of them.
    solved: int = 40_000
    # Their errors are measured on this many rows,
    judged_rows: int = 500
    # and count for nothing below this share of the values' error, as for an input that is ignored.
    least_ratio: float = 0.1
    # The fit without them must be better by this many standard errors of its held-out error.
    standard_errors: float = 2.5
    # The limits on a slope's weight, as a factor of its residual.
    weights: tuple[float, float] = (1e-6, 100.0)


SAMPLE, NEIGHBOURS, SERIES = SamplePolicy(), NeighbourPolicy(), SeriesPolicy()
NEURONS, READOUT, JACKKNIFE = NeuronPolicy(), ReadoutPolicy(), JackknifePolicy()
READING, SLOPES, DEPTH = ReadingPolicy(), SlopePolicy(), DepthPolicy()
