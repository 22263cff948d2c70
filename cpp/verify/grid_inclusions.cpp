// Hats, interpolants and towers, enclosed from the few samples that a box touches.
#include <bit>
#include <stdexcept>

#include "enclosures/ranges.hpp"
#include "towers/grid.hpp"
#include "verify/inclusions.hpp"

namespace widenet {
namespace {

// A box that uses two samples on k axes costs 2^k. Past this it gets only a rough bound.
constexpr Index kMostAxes = 10;

class GridInclusion : public InclusionFunction {
 public:
  GridInclusion(GridTable table, Index fewer_samples)
      : InclusionFunction(std::ssize(table.nodes), table.outputs),
        table_(std::move(table)),
        strides_(inputs) {
    double size = static_cast<double>(outputs);
    for (Index i = inputs - 1; i >= 0 && size <= static_cast<double>(table_.values.size()); --i) {
      strides_[i] = static_cast<Index>(size);
      size *= static_cast<double>(std::max<Index>(std::ssize(table_.nodes[i]) - fewer_samples, 0));
    }
    if (inputs < 1 || size < 1 || size != static_cast<double>(table_.values.size())) {
      throw std::invalid_argument("the values do not fit the grid");
    }
  }

  std::span<TaylorModel> enclose(TaylorAlgebra& algebra,
                                 std::span<const TaylorModel> given) const final {
    const auto x = algebra.allocate<TaylorModel>(inputs);
    const auto spans = algebra.allocate<Range>(inputs);
    const auto paired = algebra.allocate<Index>(inputs);
    const auto cause = algebra.allocate<double>(inputs);
    Index corner = 0, count = 0;
    bool rough = false, defined = true;
    for (Index i = 0; i < inputs; ++i) {
      x[i] = rounded_to(table_.dtype, given[i]);
      spans[i] = samples_used(i, x[i].range);
      corner += spans[i].first * strides_[i];
      if (spans[i].count > 1) paired[count++] = i;
      cause[i] = static_cast<double>(spans[i].count - 1);
      rough |= spans[i].count > 2;
      defined &= x[i].defined;
    }
    rough |= count > kMostAxes;
    const Cell cell{x, spans, paired.first(count)};
    const auto factors = rough ? std::span<TaylorModel>() : factors_for(algebra, cell);
    const auto differences = algebra.allocate<Interval>(std::ssize(factors));

    const double* const by_axis = algebra.cause_among(x, cause);
    const auto results = algebra.allocate<TaylorModel>(outputs);
    for (Index o = 0; o < outputs; ++o) {
      const Interval samples = extremes(cell, 0, corner + o);
      TaylorModel sum = algebra.loose(rough_range(cell, samples), defined, by_axis);
      if (!rough) {
        find_differences(cell, corner + o, differences);
        sum = algebra.constant(differences[0]);
        for (std::size_t subset = 1; subset < factors.size(); ++subset) {
          sum = algebra.add(
              sum, algebra.multiply(algebra.constant(differences[subset]), factors[subset]));
        }
        sum.defined &= defined;
      }
      // Each of the evaluator's sums has at most 4^count terms, none larger than this.
      const double size = std::max(samples.magnitude(), sum.range.magnitude()) * stretch(cell);
      const double error = inflate(std::ldexp(32 * kRoundoff, 2 * static_cast<int>(count)) * size) +
                           further_error(cell, o);
      results[o] = rounded_to(
          table_.dtype, TaylorAlgebra::perturbed(sum, error, sum.range + plus_or_minus(error)));
    }
    return results;
  }

  std::optional<double> seam(Index axis, const Interval& side) const final {
    const auto& places = seams(axis);
    const auto first = std::ranges::upper_bound(places, side.lo);
    const auto end = std::ranges::lower_bound(places, side.hi);
    return first < end ? std::optional(first[(end - first) / 2]) : std::nullopt;
  }

 protected:
  struct Cell {
    std::span<const TaylorModel> x;
    std::span<const Range> spans;   // The samples that the box uses along each axis.
    std::span<const Index> paired;  // The axes on which that is more than one.
  };

  virtual Range samples_used(Index axis, const Interval& side) const = 0;
  virtual const std::vector<double>& seams(Index axis) const = 0;
  // The network is the sum, over subsets of the paired axes, of a mixed difference times a factor.
  virtual std::span<TaylorModel> factors_for(TaylorAlgebra& algebra, const Cell& cell) const = 0;
  virtual Interval rough_range(const Cell& cell, const Interval& samples) const = 0;
  // For a piece that is followed beyond its end, at least its factor.
  virtual double stretch(const Cell&) const { return 1; }
  virtual double further_error(const Cell&, Index /*output*/) const { return 0; }

  GridTable table_;
  std::vector<Index> strides_;

 private:
  Interval extremes(const Cell& cell, std::size_t depth, Index place) const {
    Interval range = table_.values[place];
    if (depth == cell.paired.size()) return range;
    const Index axis = cell.paired[depth];
    for (Index j = 0; j < cell.spans[axis].count; ++j) {
      range = hull(range, extremes(cell, depth + 1, place + j * strides_[axis]));
    }
    return range;
  }

  void find_differences(const Cell& cell, Index corner, std::span<Interval> differences) const {
    for (std::size_t subset = 0; subset < differences.size(); ++subset) {
      Index place = corner;
      for (std::size_t k = 0; k < cell.paired.size(); ++k) {
        if (subset >> k & 1) place += strides_[cell.paired[k]];
      }
      differences[subset] = table_.values[place];
    }
    for (std::size_t bit = 1; bit < differences.size(); bit *= 2) {
      for (std::size_t subset = bit; subset < differences.size(); subset = (subset + 1) | bit) {
        differences[subset] = differences[subset] - differences[subset - bit];
      }
    }
  }
};

// On a cell, the factor of a subset of axes is the least of the point's progress along them.
class Hats final : public GridInclusion {
 public:
  Hats(GridTable table, bool extends) : GridInclusion(std::move(table), 0), extends_(extends) {
    if (extends && inputs != 1) throw std::invalid_argument("only one axis can be extended");
    // A grid finds a point's cell by arithmetic, which can be off by a few roundoffs for each cell
    // on the axis. The evaluator then follows the neighbouring cell's plane for that distance.
    const auto& values = table_.values;
    misplacement_.resize(outputs);
    for (Index i = 0; i < inputs && !extends; ++i) {
      const Index count = std::ssize(table_.nodes[i]), stride = strides_[i];
      std::vector<double> steepest(outputs);
      for (Index block = 0; block < std::ssize(values); block += count * stride) {
        for (Index k = block; k < block + (count - 1) * stride; ++k) {
          double& most = steepest[k % outputs];
          most = std::max(most, std::abs(values[k + stride] - values[k]));
        }
      }
      for (Index o = 0; o < outputs; ++o) {
        misplacement_[o] += inflate(32 * kRoundoff * static_cast<double>(count) * steepest[o]);
      }
    }
  }

 private:
  Range samples_used(Index axis, const Interval& side) const override {
    const auto& nodes = seams(axis);
    const Index count = std::ssize(nodes);
    Index first = std::max<Index>(std::ranges::upper_bound(nodes, side.lo) - nodes.begin() - 1, 0);
    const Index last =
        std::min<Index>(std::ranges::lower_bound(nodes, side.hi) - nodes.begin(), count - 1);
    if (extends_ && count > 1) first = std::min(first, count - 2);
    return {first, std::max<Index>(last - first, 0) + 1};
  }

  const std::vector<double>& seams(Index axis) const override { return table_.nodes[axis]; }

  std::span<TaylorModel> factors_for(TaylorAlgebra& algebra, const Cell& cell) const override {
    const auto factors = algebra.allocate<TaylorModel>(Index{1} << cell.paired.size());
    for (std::size_t k = 0; k < cell.paired.size(); ++k) {
      const Index axis = cell.paired[k];
      const double* const node = &table_.nodes[axis][cell.spans[axis].first];
      TaylorModel progress =
          algebra.divide(algebra.subtract(cell.x[axis], algebra.constant(node[0])),
                         algebra.constant(Interval(node[1]) - node[0]));
      if (cell.x[axis].range.lo < node[0])
        progress = algebra.maximum(progress, algebra.constant(0));
      if (cell.x[axis].range.hi > node[1] && !extends_) {
        progress = algebra.minimum(progress, algebra.constant(1));
      }
      const std::size_t bit = std::size_t{1} << k;
      factors[bit] = progress;
      for (std::size_t rest = 1; rest < bit; ++rest)
        factors[bit + rest] = algebra.minimum(factors[rest], progress);
    }
    return factors;
  }

  Interval rough_range(const Cell& cell, const Interval& samples) const override {
    return stretch(cell) > 1 ? Interval::whole() : samples;
  }

  double stretch(const Cell& cell) const override {
    const auto& nodes = table_.nodes[0];
    const double furthest = cell.x[0].range.hi;
    if (!extends_ || nodes.size() < 2 || furthest <= nodes.back()) return 1;
    const double start = nodes[nodes.size() - 2];
    return inflate((furthest - start) / (nodes.back() - start));
  }

  // An interpolant stores its slopes, which may have underflowed.
  double further_error(const Cell& cell, Index output) const override {
    const double furthest = cell.x[0].range.hi / 2 - table_.nodes[0][0] / 2;
    return extends_ && furthest > 1 ? inflate(furthest * 0x1p-1020) : misplacement_[output];
  }

  bool extends_;
  std::vector<double> misplacement_;
};

// Beside some grid planes, the factor of a subset of them is the gate of its unit.
class Towers final : public GridInclusion {
 public:
  Towers(GridTable table, std::vector<double> steepness)
      : GridInclusion(std::move(table), 1), steepness_(std::move(steepness)), edges_(inputs) {
    if (std::ssize(steepness_) != inputs) throw std::invalid_argument("a steepness is missing");
    for (Index i = 0; i < inputs; ++i) {
      // Beyond these edges a plane's sigmoid is saturated, with room to spare.
      const auto& nodes = table_.nodes[i];
      for (std::size_t j = 1; j + 1 < nodes.size(); ++j) {
        const Interval zone = nodes[j] + plus_or_minus((kSaturation + 1) / steepness_[i]);
        edges_[i].insert(edges_[i].end(), {zone.lo, zone.hi});
      }
    }
  }

 private:
  Range samples_used(Index axis, const Interval& side) const override {
    const auto& edges = edges_[axis];
    const Index first = (std::ranges::upper_bound(edges, side.lo) - edges.begin()) / 2;
    const Index last = (std::ranges::lower_bound(edges, side.hi) - edges.begin() + 1) / 2;
    return {first, std::max<Index>(last - first, 0) + 1};
  }

  const std::vector<double>& seams(Index axis) const override { return edges_[axis]; }

  std::span<TaylorModel> factors_for(TaylorAlgebra& algebra, const Cell& cell) const override {
    // The evaluator's gates have rounding errors, which the second sigmoid magnifies.
    const Interval rounding = plus_or_minus(1e-12);
    const Index subsets = Index{1} << cell.paired.size();
    const auto factors = algebra.allocate<TaylorModel>(subsets);
    const auto shortfalls = algebra.allocate<Interval>(subsets);
    const auto cause = algebra.allocate<double>(inputs);
    shortfalls[0] = 0;
    for (std::size_t subset = 1; subset < factors.size(); ++subset) {
      const std::size_t rest = subset & (subset - 1);
      const Index axis = cell.paired[std::countr_zero(subset)];
      if (rest == 0) {
        const double plane = table_.nodes[axis][cell.spans[axis].first + 1];
        shortfalls[subset] = ranges::sigmoid(steepness_[axis] * (plane - cell.x[axis].range));
      } else {
        shortfalls[subset] = shortfalls[rest] + shortfalls[subset - rest];
      }
      const Interval gate = inputs == 1
                                ? 1 - shortfalls[subset]
                                : ranges::sigmoid(kGateSteepness * (0.5 - shortfalls[subset]));
      std::ranges::fill(cause, 0.0);
      for (std::size_t k = 0; k < cell.paired.size(); ++k) {
        if (subset >> k & 1) cause[cell.paired[k]] = shortfalls[1 << k].hi - shortfalls[1 << k].lo;
      }
      factors[subset] = algebra.loose(gate + rounding, true, algebra.cause_among(cell.x, cause));
    }
    return factors;
  }

  // A mixed difference over k axes is at most 2^(k - 1) times the samples' spread.
  Interval rough_range(const Cell& cell, const Interval& samples) const override {
    double differences = 0.5;
    for (std::size_t k = 0; k < cell.paired.size(); ++k) differences = inflate(3 * differences);
    return samples + Interval(0, differences) * (samples - samples);
  }

  std::vector<double> steepness_;
  std::vector<std::vector<double>> edges_;
};

}  // namespace

std::shared_ptr<InclusionFunction> hats_inclusion(GridTable table, bool extends) {
  return std::make_shared<Hats>(std::move(table), extends);
}

std::shared_ptr<InclusionFunction> towers_inclusion(GridTable table,
                                                    std::vector<double> steepness) {
  return std::make_shared<Towers>(std::move(table), std::move(steepness));
}

}  // namespace widenet
