#include "verify/inspector.hpp"

#include "enclosures/ranges.hpp"
#include "enclosures/scalar.hpp"
#include "verify/logarithms.hpp"
#include "verify/subdivision.hpp"

namespace widenet {
namespace {

// An unbounded side is cut no further out than this, and a bounded one into no smaller a share.
constexpr double kFurthestCut = 1e20, kSmallestShare = 0x1p-110;
// A side of a log axis is cut in the middle of its logarithms while its ends are this far apart.
constexpr double kWideRatio = 2;
// On the boundary, one cut in this many serves the region, whose axes the error may not involve.
constexpr int kRegionsTurn = 4;
// Several such shares of an error still leave its bound within a few percent.
constexpr double kNegligibleShare = 0.003;

// The number with the fewest binary digits near the middle, since formulas bend at 0, 1 or 1/2.
double simplest_near_middle(const Interval& side) {
  const double middle = side.middle(), room = 0.3 * (side.hi / 2 - side.lo / 2);
  if (std::abs(middle) <= 2 * room) return 0;
  if (!(room > kTiny)) return middle;
  for (int exponent = std::ilogb(room) + 2;; --exponent) {
    const double cut = std::ldexp(std::nearbyint(std::ldexp(middle, -exponent)), exponent);
    if (std::abs(cut - middle) <= room) return cut;
  }
}

// The larger of the formula's magnitude and `least`.
TaylorModel size_of(TaylorAlgebra& algebra, TaylorModel wanted, double least) {
  wanted.range = algebra.tight_range(wanted);
  static const Function& abs = function_named("abs");
  const TaylorModel size = wanted.range.lo >= 0   ? wanted
                           : wanted.range.hi <= 0 ? algebra.negate(wanted)
                                                  : algebra.apply(abs, wanted);
  return size.range.lo >= least ? size : algebra.maximum(size, algebra.constant(least));
}

// Moves a point of [-1, 1]^d towards the corner where `g` is highest, until it should be positive.
void satisfy(const TaylorModel& g, std::span<double> place) {
  if (g.degree == 0) return;
  double value = g.terms[0], slopes = 0;
  for (std::size_t i = 0; i < place.size(); ++i) {
    value += g.terms[1 + i] * place[i];
    slopes += std::abs(g.terms[1 + i]);
  }
  const double wanted = g.swing - slopes + g.remainder + 1e-3 * slopes;
  if (!(value < wanted)) return;
  const double top = g.terms[0] + slopes;
  const double share = top > wanted ? (wanted - value) / (top - value) : 1;
  for (std::size_t i = 0; i < place.size(); ++i) {
    if (g.terms[1 + i] != 0) place[i] += share * (std::copysign(1.0, g.terms[1 + i]) - place[i]);
  }
}

}  // namespace

std::vector<Index> Problem::free_axes() const {
  std::vector<Index> axes;
  for (Index i = 0; i < std::ssize(domain); ++i) {
    if (domain[i].lo < domain[i].hi) axes.push_back(i);
  }
  if (axes.empty() && !domain.empty()) axes.push_back(0);
  return axes;
}

Leaf Leaf::half(bool above) const {
  Leaf result = *this;
  Interval& side = result.sides_and_bounds[axis];
  (above ? side.lo : side.hi) = cut;
  ++result.depth;
  result.inspected = false;
  return result;
}

Inspector::Inspector(const Problem& problem, const Monomials& monomials, const Monomials& constants)
    : problem_(problem),
      free_axes_(problem.free_axes()),
      boxes_(monomials, !problem.log_axes.empty() || !problem.least_sizes.empty(),
             /*economising=*/true),
      points_(constants),
      scores_(free_axes_.size()),
      place_(free_axes_.size()),
      sizes_(problem.least_sizes.size(), 1) {}

std::span<TaylorModel> Inspector::coordinates(std::span<const Interval> box) {
  sides_.clear();
  for (const Index axis : free_axes_)
    sides_.push_back(is_logarithmic(axis) ? ranges::log(box[axis]) : box[axis]);
  const auto variables = boxes_.start(sides_);
  for (std::size_t k = 0; k < variables.size(); ++k) {
    if (is_logarithmic(free_axes_[k]))
      variables[k] = logarithms::coordinate(boxes_, variables[k], box[free_axes_[k]]);
  }
  if (variables.size() == box.size()) return variables;
  const auto x = boxes_.allocate<TaylorModel>(std::ssize(box));
  for (std::size_t i = 0; i < box.size(); ++i) x[i] = boxes_.constant(box[i]);
  for (std::size_t k = 0; k < variables.size(); ++k) x[free_axes_[k]] = variables[k];
  return x;
}

std::span<TaylorModel> Inspector::coordinates(const double* point) {
  sides_.assign(point, point + problem_.domain.size());
  return points_.start(sides_);
}

// The quotient is modelled too, since a box's least size can be far below its size at the worst
// difference.
std::span<TaylorModel> Inspector::measures(TaylorAlgebra& algebra, std::span<const TaylorModel> x) {
  const auto values = problem_.network->enclose(algebra, x);
  if (!problem_.formula) return values;
  const auto wanted = problem_.formula->enclose(algebra, x);
  const auto result = algebra.allocate<TaylorModel>(problem_.measures());
  for (Index o = 0; o < std::ssize(values); ++o) {
    TaylorModel& goal = result[problem_.goal(o)];
    goal = result[o] = algebra.subtract(values[o], wanted[o]);
    if (!problem_.is_relative(o) || !goal.defined) continue;
    goal.range = algebra.tight_range(goal);
    const TaylorModel divisor = size_of(algebra, wanted[o], problem_.least_sizes[o]);
    sizes_[o] = divisor.range;
    goal = algebra.divide(goal, divisor);
    if (wanted[o].range.mignitude() < problem_.least_sizes[o]) continue;
    auto share = logarithms::relative_difference(algebra, values[o], wanted[o]);
    if (!share) continue;
    share->range = algebra.tight_range(*share);
    if (goal.defined && algebra.tight_range(goal).magnitude() <= share->range.magnitude()) continue;
    goal = *share;
    const Interval size{wanted[o].range.mignitude(), wanted[o].range.magnitude()};
    result[o].range = meet(result[o].range, share->range * size);
  }
  return result;
}

Placement Inspector::placement(TaylorAlgebra& algebra, std::span<const TaylorModel> x) const {
  return problem_.region ? problem_.region->place(algebra, x) : Placement{};
}

std::span<TaylorModel> Inspector::formula_at(const double* point) {
  return problem_.formula->enclose(points_, coordinates(point));
}

std::span<TaylorModel> Inspector::measures_at(const double* point) {
  return measures(points_, coordinates(point));
}

Placement Inspector::placement_at(const double* point) {
  return placement(points_, coordinates(point));
}

void Inspector::inspect(Leaf& leaf, const Urgency& urgency, double enough, double* point) {
  const std::size_t d = problem_.domain.size();
  const auto bounds = std::span(leaf.sides_and_bounds).subspan(d);
  const auto x = coordinates(std::span(leaf.sides_and_bounds).first(d));
  const Placement where = placement(boxes_, x);
  leaf.urgency = -1;
  leaf.defined = leaf.inspected = true;
  leaf.outside = where.outside;
  leaf.straddles = !where.undecided.empty();
  if (leaf.outside) return;

  const auto models = measures(boxes_, x);
  const bool proving = !problem_.tolerances.empty();
  for (std::size_t k = 0; k < models.size(); ++k) {
    if (proving && !models[k].defined) continue;
    bounds[k] = tightened(bounds[k], constrained_range(boxes_, models[k], where.constraints));
  }
  Index output = 0;
  for (Index o = 0; o < problem_.network->outputs; ++o) {
    const bool blocks_proof = proving && !models[o].defined;
    // Once one output needs the box cut, there is no use in working on the others.
    if (models[problem_.goal(o)].defined && !blocks_proof && leaf.urgency <= 1)
      subdivide(o, models[problem_.goal(o)], urgency, enough, bounds);
    const double need = blocks_proof ? kInfinity : urgency(o, bounds[problem_.goal(o)]);
    leaf.defined &= !blocks_proof;
    if (need > leaf.urgency) leaf.urgency = need, output = o;
  }
  const auto worst = models.subspan(problem_.goal(output), 1);
  const bool regions_turn = leaf.straddles && leaf.depth % kRegionsTurn == kRegionsTurn - 1;
  if (!choose_cut(leaf, regions_turn ? where.undecided : worst) && leaf.straddles)
    choose_cut(leaf, regions_turn ? worst : where.undecided);

  const Interval& range = bounds[problem_.goal(output)];
  const double middle = range.middle();
  const bool upward = urgency(output, {middle, std::max(middle, range.hi)}) >=
                      urgency(output, {std::min(middle, range.lo), middle});
  choose_point(leaf, worst[0], upward, where.constraints, point);
}

void Inspector::subdivide(Index output, const TaylorModel& model, const Urgency& urgency,
                          double enough, std::span<Interval> bounds) {
  const auto own = [&](const Interval& range) { return urgency(output, range); };
  Interval& goal = bounds[problem_.goal(output)];
  if (own(goal) <= enough) return;
  const double aim = problem_.tolerances.empty() ? 0 : enough * problem_.tolerances[output];
  goal = tightened(goal, subdivided_range(boxes_, model, own, enough, kNegligibleShare * aim));
  // The difference is the goal times the size.
  if (!problem_.least_sizes.empty())
    bounds[output] = tightened(bounds[output], goal * sizes_[output]);
}

// Centres find peaks inside the domain, and the corners that the slope points to find the rest.
void Inspector::choose_point(const Leaf& leaf, const TaylorModel& worst, bool upward,
                             std::span<const TaylorModel> constraints, double* point) {
  const auto& box = leaf.sides_and_bounds;
  for (std::size_t k = 0; k < place_.size(); ++k) {
    const double slope = worst.degree > 0 ? worst.terms[1 + k] : 0;
    place_[k] = leaf.depth % 2 == 0 || slope == 0 ? 0 : (slope > 0) == upward ? 1 : -1;
    if (leaf.depth % 4 == 3 && worst.degree == 0) place_[k] = leaf.depth % 8 == 3 ? -1 : 1;
  }
  for (const TaylorModel& g : constraints) satisfy(g, place_);
  for (std::size_t i = 0; i < problem_.domain.size(); ++i)
    point[i] = std::clamp(box[i].middle(), box[i].lo, box[i].hi);
  for (std::size_t k = 0; k < place_.size(); ++k) {
    const Interval& side = box[free_axes_[k]];
    if (!side.is_bounded() || std::isnan(place_[k])) continue;
    const double end = place_[k] > 0 ? side.hi : side.lo,
                 share = std::min(std::abs(place_[k]), 1.0);
    double& x = point[free_axes_[k]];
    if (is_logarithmic(free_axes_[k]) && share < 1) {
      x = scalar::exp(std::lerp(sides_[k].middle(), scalar::log(end), share));
    } else {
      x = std::lerp(x, end, share);
    }
    x = std::clamp(x, side.lo, side.hi);
  }
}

bool Inspector::is_logarithmic(Index axis) const {
  return std::ranges::count(problem_.log_axes, axis) > 0;
}

double Inspector::share_of(Index axis, const Interval& side) const {
  const Interval& whole = problem_.domain[axis];
  if (!side.is_bounded()) return 1;
  if (!is_logarithmic(axis)) return (side.hi - side.lo) / (whole.hi - whole.lo);
  const auto length = [](const Interval& s) {
    return scalar::log(s.hi) - scalar::log(s.lo) + kTiny;
  };
  return length(side) / length(whole);
}

std::optional<double> Inspector::cut_for(Index axis, const Interval& side) const {
  if (const auto seam = problem_.network->seam(axis, side)) return seam;
  double cut = 0;
  if (side.is_bounded() && is_logarithmic(axis)) {
    const double mean = std::sqrt(side.lo) * std::sqrt(side.hi);
    cut = simplest_near_middle(side.hi > kWideRatio * side.lo ? Interval(0.75 * mean, 1.25 * mean)
                                                              : side);
  } else if (side.is_bounded()) {
    const Interval& whole = problem_.domain[axis];
    const double length = whole.is_bounded() ? whole.hi - whole.lo : 1;
    if (side.hi - side.lo < kSmallestShare * length) return {};
    cut = simplest_near_middle(side);
  } else if (side.lo >= 0 || side.hi <= 0) {
    const double end = side.mignitude();
    if (end > kFurthestCut) return {};
    cut = std::max({1.0, 4 * end, end * end}) * (side.lo >= 0 ? 1 : -1);
  }
  return side.lo < cut && cut < side.hi ? std::optional(cut) : std::nullopt;
}

// Cuts the axis that does most to loosen or move the models, which may be in any units. Returns
// whether there is one.
bool Inspector::choose_cut(Leaf& leaf, std::span<const TaylorModel> models) {
  std::ranges::fill(scores_, 0.0);
  for (const TaylorModel& model : models) {
    const auto own = boxes_.allocate<double>(boxes_.axes);
    for (Index k = 0; k < boxes_.axes; ++k) own[k] = 4 * model.blame[k];
    boxes_.add_variation(model, 1, 0.5, own.data());
    const double most = own.empty() ? 0 : std::ranges::max(own);
    for (Index k = 0; k < boxes_.axes && most > 0; ++k) scores_[k] += own[k] / most;
  }
  const double highest = std::ranges::max(scores_);
  double best = -1;
  leaf.axis = -1;
  for (std::size_t k = 0; k < scores_.size(); ++k) {
    const Index axis = free_axes_[k];
    const Interval& side = leaf.sides_and_bounds[axis];
    // With no blame to go by, the longest side is cut. An axis with next to none is never cut.
    const double score = highest > 0 ? scores_[k] : share_of(axis, side);
    if (score <= best || score < 1e-9 * highest) continue;
    if (const auto cut = cut_for(axis, side)) best = score, leaf.axis = axis, leaf.cut = *cut;
  }
  return leaf.axis >= 0;
}

}  // namespace widenet
