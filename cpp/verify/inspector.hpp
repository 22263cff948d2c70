// Looks at one box: bounds a network minus a formula there, and says where to look next.
#pragma once

#include "verify/region.hpp"

namespace widenet {

struct Problem {
  std::shared_ptr<const Evaluator> evaluator;
  std::shared_ptr<const InclusionFunction> network;
  std::shared_ptr<const InclusionFunction> formula;  // Null stands for zero.
  std::vector<Interval> domain;
  std::shared_ptr<const Region> region;  // Null stands for the whole box.
  std::vector<Index> log_axes;           // On these, the variable is the logarithm.
  std::vector<double> tolerances;  // One for each output. With none, the range itself is wanted.
  // None, or one for each output. Unless it is NaN, the output's tolerance is a share of its size,
  // which is the larger of this and the formula's magnitude.
  std::vector<double> least_sizes;
  int order;

  bool is_relative(Index output) const {
    return !least_sizes.empty() && !std::isnan(least_sizes[output]);
  }
  // The functions that are bounded: each output's difference, and then, if there are least sizes,
  // each difference over its size. An absolute output has a size of 1.
  Index measures() const { return network->outputs + std::ssize(least_sizes); }
  // The measure to which an output's tolerance applies.
  Index goal(Index output) const { return std::ssize(least_sizes) + output; }
  // The variables of the Taylor models: the axes that are not fixed, and at least one.
  std::vector<Index> free_axes() const;
};

// A box, and what is known on it.
struct Leaf {
  std::vector<Interval> sides_and_bounds;  // The bounds hold at its points in the region.
  double urgency = kInfinity;
  double cut = 0;
  Index axis = -1;  // Negative if a cut would not help.
  int depth = 0;
  bool defined = false;
  bool outside = false, straddles = false;  // Of the region, and its boundary.
  bool inspected = false;  // If not, it has only its parent's bounds, and no cut of its own.

  // The half below or above the cut. It inherits the bounds.
  Leaf half(bool above) const;
};

// How much the bounds of an output need tightening. At most 1 means not at all.
using Urgency = std::function<double(Index output, const Interval& bounds)>;

// For one thread.
class Inspector {
 public:
  Inspector(const Problem& problem, const Monomials& monomials, const Monomials& constants);

  // Tightens the leaf's bounds and chooses its cut. Writes a point where it may be worst.
  // An urgency of `enough`, which is at most 1, is not worth any more work.
  void inspect(Leaf& leaf, const Urgency& urgency, double enough, double* point);

  // Enclosures at one point, which last until the next call.
  std::span<TaylorModel> formula_at(const double* point);
  std::span<TaylorModel> measures_at(const double* point);
  Placement placement_at(const double* point);

 private:
  std::span<TaylorModel> coordinates(std::span<const Interval> box);
  std::span<TaylorModel> coordinates(const double* point);
  std::span<TaylorModel> measures(TaylorAlgebra& algebra, std::span<const TaylorModel> x);
  Placement placement(TaylorAlgebra& algebra, std::span<const TaylorModel> x) const;
  void subdivide(Index output, const TaylorModel& model, const Urgency& urgency, double enough,
                 std::span<Interval> bounds);
  void choose_point(const Leaf& leaf, const TaylorModel& worst, bool upward,
                    std::span<const TaylorModel> constraints, double* point);
  bool choose_cut(Leaf& leaf, std::span<const TaylorModel> models);
  std::optional<double> cut_for(Index axis, const Interval& side) const;
  bool is_logarithmic(Index axis) const;
  double share_of(Index axis, const Interval& side) const;

  const Problem& problem_;
  const std::vector<Index> free_axes_;
  TaylorAlgebra boxes_, points_;
  std::vector<double> scores_, place_;
  std::vector<Interval> sides_;
  std::vector<Interval> sizes_;  // What the latest `measures` divided each difference by.
};

}  // namespace widenet
