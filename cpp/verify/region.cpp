#include "verify/region.hpp"

#include <map>
#include <stdexcept>

namespace widenet {
namespace {

// In this order, "and" is the lesser and "or" the greater.
enum Truth : int { kFalse = -1, kUnknown = 0, kTrue = 1 };

// What the whole asks of a part whose truth is unknown.
struct Demand {
  bool matters;
  int needed;  // The truth that the part has at every point inside, or kUnknown.
};

// The multiple of `g` whose addition gives the polynomial the lowest upper bound. That bound is
// convex and piecewise linear in the multiple, and bends most where a slope cancels.
double best_multiplier(const Monomials& monomials, const TaylorModel& model, const TaylorModel& g) {
  if (model.degree == 0 || g.degree == 0) return 0;
  const Index own = monomials.up_to(model.degree), shared = monomials.up_to(g.degree);
  const auto bound = [&](double multiplier) {
    double total = multiplier * (g.terms[0] + g.remainder);
    for (Index m = 1; m < shared; ++m) {
      const double term = (m < own ? model.terms[m] : 0) + multiplier * g.terms[m];
      total += std::max(term, monomials.least[m] * term);
    }
    return total;
  };
  double best = 0, lowest = bound(0);
  for (Index m = 1; m <= monomials.variables; ++m) {
    const double multiplier = -model.terms[m] / g.terms[m];
    if (!(multiplier > 0 && multiplier < kInfinity)) continue;
    if (const double value = bound(multiplier); value < lowest) best = multiplier, lowest = value;
  }
  return best;
}

// Lagrangian relaxation: where g >= 0, adding a positive multiple of g can only raise a function.
// At a peak on the boundary the slopes cancel, so the bound converges quadratically, not linearly.
double constrained_maximum(TaylorAlgebra& algebra, TaylorModel model,
                           std::span<const TaylorModel> constraints) {
  double bound = kInfinity;
  for (const TaylorModel& g : constraints) {
    const double multiplier = best_multiplier(algebra.monomials, model, g);
    if (multiplier == 0) continue;
    model = algebra.add(model, algebra.multiply(algebra.constant(multiplier), g));
    bound = std::min(bound, algebra.tight_range(model).hi);
  }
  return bound;
}

}  // namespace

Region::Region(std::shared_ptr<const InclusionFunction> margins, const std::vector<Step>& logic)
    : margins_(std::move(margins)) {
  static const std::map<std::string, std::pair<Kind, std::size_t>> kinds{
      {"comparison", {Kind::comparison, 0}},
      {"not", {Kind::negation, 1}},
      {"and", {Kind::conjunction, 2}},
      {"or", {Kind::disjunction, 2}}};
  const auto require = [](bool condition) {
    if (!condition) throw std::invalid_argument("the region is malformed");
  };
  require(margins_ && !logic.empty());
  for (const auto& [operation, operands, value] : logic) {
    const auto found = kinds.find(operation);
    require(found != kinds.end() && operands.size() == found->second.second);
    for (const Index operand : operands) require(operand >= 0 && operand < std::ssize(gates_));
    if (operands.empty()) {
      require(value >= 0 && value < static_cast<double>(margins_->outputs));
      gates_.push_back({Kind::comparison, static_cast<Index>(value), 0});
    } else {
      gates_.push_back({found->second.first, operands.front(), operands.back()});
    }
  }
}

Placement Region::place(TaylorAlgebra& algebra, std::span<const TaylorModel> x) const {
  const auto margins = margins_->enclose(algebra, x);
  const Index count = std::ssize(gates_);
  const auto truths = algebra.allocate<int>(count);
  for (Index i = 0; i < count; ++i) {
    const auto [kind, first, second] = gates_[i];
    if (kind == Kind::comparison) {
      const Interval range = algebra.tight_range(margins[first]);
      truths[i] = margins[first].defined ? (range.lo >= 0) - (range.hi < 0) : kUnknown;
    } else if (kind == Kind::negation) {
      truths[i] = -truths[first];
    } else {
      const auto [lesser, greater] = std::minmax(truths[first], truths[second]);
      truths[i] = kind == Kind::conjunction ? lesser : greater;
    }
  }
  if (truths.back() != kUnknown) return {truths.back() == kFalse, {}, {}};

  // Unit propagation, from the whole down to the comparisons.
  const auto demands = algebra.allocate<Demand>(count);
  std::ranges::fill(demands, Demand{false, kUnknown});
  demands.back() = {true, kTrue};
  const auto undecided = algebra.allocate<TaylorModel>(count);
  const auto constraints = algebra.allocate<TaylorModel>(count);
  std::size_t undecided_count = 0, constraint_count = 0;
  const auto pass = [&](Index part, int needed) {
    if (truths[part] != kUnknown) return;
    demands[part] = {true, needed == kUnknown ? demands[part].needed : needed};
  };
  for (Index i = count - 1; i >= 0; --i) {
    const auto [kind, first, second] = gates_[i];
    const auto [matters, needed] = demands[i];
    if (!matters) continue;
    if (kind == Kind::comparison) {
      const TaylorModel& margin = undecided[undecided_count++] = margins[first];
      if (needed == kUnknown || !margin.defined) continue;
      constraints[constraint_count++] = needed == kTrue ? margin : algebra.negate(margin);
    } else if (kind == Kind::negation) {
      pass(first, -needed);
    } else {
      const bool needs_both = needed == (kind == Kind::conjunction ? kTrue : kFalse);
      const bool has_choice = !needs_both && truths[first] == truths[second];
      for (const Index part : {first, second}) pass(part, has_choice ? kUnknown : needed);
    }
  }
  return {false, undecided.first(undecided_count), constraints.first(constraint_count)};
}

Interval constrained_range(TaylorAlgebra& algebra, const TaylorModel& model,
                           std::span<const TaylorModel> constraints) {
  const Interval range = algebra.tight_range(model);
  if (constraints.empty()) return range;
  return tightened(range, {-constrained_maximum(algebra, algebra.negate(model), constraints),
                           constrained_maximum(algebra, model, constraints)});
}

}  // namespace widenet
