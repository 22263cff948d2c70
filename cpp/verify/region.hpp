// The part of a box in which a claim is made: comparisons, joined by not, and, and or.
//
// Truth has three values here (Kleene's logic). A comparison that may be undefined is unknown,
// since numpy makes both a < b and a >= b false at NaN, and a formula does not say which was
// written.
#pragma once

#include "verify/inclusions.hpp"

namespace widenet {

// What is known of a box. Its models live as long as the algebra's others.
struct Placement {
  bool outside = false;
  // The margins of the comparisons that keep the box from being inside or outside.
  std::span<TaylorModel> undecided;
  // Functions that are at least zero wherever the box is inside.
  std::span<TaylorModel> constraints;

  bool inside() const { return !outside && undecided.empty(); }
  bool defined() const { return std::ranges::all_of(undecided, &TaylorModel::defined); }
};

// It is immutable, so any number of threads may use it at once.
class Region {
 public:
  // Each step is "not", "and" or "or" of earlier steps, or "comparison", which is true where the
  // output of `margins` that its value names is at least zero. The last step is true inside.
  // Throws std::invalid_argument if they are malformed.
  Region(std::shared_ptr<const InclusionFunction> margins, const std::vector<Step>& logic);

  Index inputs() const { return margins_->inputs; }
  Placement place(TaylorAlgebra& algebra, std::span<const TaylorModel> x) const;

 private:
  enum class Kind { comparison, negation, conjunction, disjunction };
  struct Gate {
    Kind kind;
    Index first, second;
  };

  std::shared_ptr<const InclusionFunction> margins_;
  std::vector<Gate> gates_;
};

// Combines two bounds on a set that may be empty. If they do not overlap it is, and any will do.
inline Interval tightened(const Interval& known, const Interval& found) {
  const Interval both = meet(known, found);
  return both.lo <= both.hi ? both : Interval(known.middle());
}

// Bounds on a function at the points where all the constraints are at least zero.
Interval constrained_range(TaylorAlgebra& algebra, const TaylorModel& model,
                           std::span<const TaylorModel> constraints);

}  // namespace widenet
