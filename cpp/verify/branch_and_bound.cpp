#include "verify/branch_and_bound.hpp"

#include <random>
#include <stdexcept>

#include "runtime/parallel.hpp"

namespace widenet {
namespace {

constexpr Interval kEmpty{kInfinity, -kInfinity};
// Each end of a range may be this share of its width too far out.
constexpr double kRangeExcess = 0.0045;
// A bound this near the largest error seen is not worth tightening. Past kLongSearch boxes, nor is
// any bound within the tolerance, which spares the memory for keeping its box.
constexpr double kTightEnough = 1.03;
constexpr Index kLongSearch = 100'000;

// Ties, as among unbounded boxes, go to the deepest, which leads straight to the cause.
bool less_urgent(const Leaf& a, const Leaf& b) {
  return std::pair(a.urgency, a.depth) < std::pair(b.urgency, b.depth);
}

const Problem& checked(const Problem& p) {
  const auto fits = [&](const auto& part) {
    return part && part->inputs == std::ssize(p.domain) && part->outputs == p.network->outputs;
  };
  const auto is_side = [](const Interval& s) {
    return s.lo <= s.hi && s.lo < kInfinity && s.hi > -kInfinity;
  };
  const auto is_positive = [&](Index axis) {
    return axis >= 0 && axis < std::ssize(p.domain) && p.domain[axis].lo > 0 &&
           p.domain[axis].is_bounded();
  };
  if (!fits(p.network) || !fits(p.evaluator) || (p.formula && !fits(p.formula)) ||
      std::ssize(p.tolerances) != (p.formula ? p.network->outputs : 0) || p.network->outputs < 1 ||
      !std::ranges::all_of(p.domain, is_side) ||
      (p.region && p.region->inputs() != std::ssize(p.domain)) ||
      (!p.least_sizes.empty() && p.least_sizes.size() != p.tolerances.size()) ||
      std::ranges::any_of(
          p.least_sizes, [](double s) { return s < 0 || s == kInfinity; }) ||
      !std::ranges::all_of(p.log_axes, is_positive) ||
      !std::ranges::all_of(p.tolerances, [](double t) { return t > 0 && t < kInfinity; })) {
    throw std::invalid_argument("the network, formula, domain and tolerances do not fit together");
  }
  return p;
}

}  // namespace

BranchAndBound::BranchAndBound(Problem problem)
    : problem_(checked(problem)),
      d_(std::ssize(problem_.domain)),
      m_(problem_.network->outputs),
      measures_(problem_.measures()),
      monomials_(std::ssize(problem_.free_axes()), problem_.order),
      constants_(d_, 0),
      settled_(measures_, kEmpty),
      reached_(m_, kEmpty) {
  root_.sides_and_bounds = problem_.domain;
  root_.sides_and_bounds.resize(d_ + measures_, Interval::whole());
  std::vector<Leaf> leaves{root_};
  inspect(leaves);
}

int BranchAndBound::threads() {
  const int count = num_threads();
  while (std::ssize(inspectors_) < count)
    inspectors_.emplace_back(problem_, monomials_, constants_);
  return count;
}

double BranchAndBound::urgency_of(Index output, const Interval& bounds) const {
  if (proving()) {
    // The quotient must not round across 1.
    const double error = bounds.magnitude(), tolerance = problem_.tolerances[output];
    return error > tolerance ? inflate(error / tolerance) : error / tolerance;
  }
  const Interval& reached = reached_[output];
  if (reached.lo > reached.hi) return kInfinity;
  const auto excess = [&](double end, double known) {
    const double width = reached.is_bounded() ? reached.hi - reached.lo : std::abs(known);
    return end <= known ? 0
                        : (end - known) / (kRangeExcess * width + 1e-14 * std::abs(known) + kTiny);
  };
  return std::max(excess(bounds.hi, reached.hi), excess(-bounds.lo, -reached.lo));
}

double BranchAndBound::urgency_of(const Leaf& leaf) const {
  double most = leaf.defined ? 0 : kInfinity;
  for (Index o = 0; o < m_; ++o)
    most = std::max(most, urgency_of(o, leaf.sides_and_bounds[d_ + problem_.goal(o)]));
  return most;
}

double BranchAndBound::tight_enough() const {
  return proving() && inspected < kLongSearch ? std::min(kTightEnough * seen, 1.0) : 1;
}

void BranchAndBound::keep_inside(std::vector<double>& points) {
  if (!problem_.region) return;
  const Index n = std::ssize(points) / d_;
  std::vector<char> inside(n);
  parallel_for(n, threads(), [&](Index p, int thread) {
    inside[p] = inspector(thread).placement_at(&points[p * d_]).inside();
  });
  std::size_t kept = 0;
  for (Index i = 0; i < n * d_; ++i) {
    if (inside[i / d_]) points[kept++] = points[i];
  }
  points.resize(kept);
}

double BranchAndBound::least_error(Index output, double value, const Interval& wanted) const {
  const double error = (value - wanted).mignitude();
  if (!problem_.is_relative(output) || error == 0) return error;
  const double size = std::max(wanted.magnitude(), problem_.least_sizes[output]);
  return size == 0 ? kInfinity : (error / Interval(size, std::nextafter(size, kInfinity))).lo;
}

void BranchAndBound::sample(std::vector<double> points) {
  keep_inside(points);
  const Index n = std::ssize(points) / d_;
  std::vector<double> values(n * m_);
  with_type(problem_.evaluator->dtype, [&]<class T>(T) {
    std::vector<T> computed(n * m_);
    problem_.evaluator->evaluate(MatrixView::row_major(points.data(), n, d_), computed.data());
    values.assign(computed.begin(), computed.end());
  });
  if (!proving()) {
    for (Index i = 0; i < n * m_; ++i) {
      if (std::isfinite(values[i])) reached_[i % m_] = hull(reached_[i % m_], values[i]);
    }
    return;
  }
  // Each error is a lower bound: the network's actual result, against an enclosure of the formula.
  std::vector<double> errors(n);
  parallel_for(n, threads(), [&](Index p, int thread) {
    const auto wanted = inspector(thread).formula_at(&points[p * d_]);
    for (Index o = 0; o < m_ && errors[p] >= 0; ++o) {
      const double value = values[p * m_ + o];
      if (!wanted[o].defined || !std::isfinite(value)) {
        errors[p] = -1;
      } else {
        errors[p] = std::max(errors[p], urgency_of(o, least_error(o, value, wanted[o].range)));
      }
    }
  });
  for (Index p = 0; p < n; ++p) {
    if (errors[p] < 0) block(Obstacle::undefined, &points[p * d_]);
    if (errors[p] <= seen) continue;
    seen = errors[p];
    witness.assign(&points[p * d_], &points[p * d_] + d_);
    refuted = seen > 1;
  }
}

void BranchAndBound::block(Obstacle kind, const double* point) {
  if (obstacle == Obstacle::undefined ||
      (obstacle != Obstacle::none && kind != Obstacle::undefined))
    return;
  obstacle = kind;
  obstacle_point.assign(point, point + d_);
}

// No box around a point has tighter bounds than the point alone.
void BranchAndBound::check_point(const double* point) {
  // A point at which the region is undefined can never be left out.
  const Placement placement = inspector(0).placement_at(point);
  const bool inside = placement.inside();
  if (!inside && placement.defined()) return;
  const auto models = inspector(0).measures_at(point);
  for (Index o = 0; o < m_; ++o) {
    const TaylorModel& goal = models[problem_.goal(o)];
    if (!proving()) {
      reached_[o] = hull(reached_[o], goal.range);
    } else if (!goal.defined || urgency_of(o, goal.range) > 1) {
      block(!inside              ? Obstacle::membership
            : !models[o].defined ? Obstacle::undefined
            : !goal.defined      ? Obstacle::zero
                                 : Obstacle::rounding,
            point);
    }
  }
}

void BranchAndBound::inspect(std::vector<Leaf>& leaves) {
  std::vector<double> points(leaves.size() * d_), suspects;
  const Urgency urgency = [this](Index o, const Interval& bounds) { return urgency_of(o, bounds); };
  parallel_for(std::ssize(leaves), threads(), [&](Index i, int thread) {
    inspector(thread).inspect(leaves[i], urgency, tight_enough(), &points[i * d_]);
  });
  inspected += std::ssize(leaves);
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].urgency > (proving() && inspected < kLongSearch ? seen : 1)) {
      suspects.insert(suspects.end(), &points[i * d_], &points[i * d_] + d_);
    }
  }
  sample(suspects);
  if (!suspects.empty() && !refuted) check_point(suspects.data());
  for (Leaf& leaf : leaves) file(std::move(leaf));
}

void BranchAndBound::file(Leaf leaf) {
  if (leaf.outside) return;
  leaf.urgency = urgency_of(leaf);
  if (leaf.urgency > tight_enough() && leaf.axis >= 0) {
    open_.push_back(std::move(leaf));
    return static_cast<void>(std::ranges::push_heap(open_, less_urgent));
  }
  const bool stuck = leaf.urgency > 1;
  for (Index k = 0; k < measures_; ++k) {
    const Interval& bounds = leaf.sides_and_bounds[d_ + k];
    settled_[k] = hull(settled_[k], leaf.defined ? bounds : Interval::whole());
    if (stuck && !proving()) reached_[k] = hull(reached_[k], bounds);
  }
  if (stuck && proving()) block(why_stuck(leaf), centre(leaf).data());
}

BranchAndBound::Obstacle BranchAndBound::why_stuck(const Leaf& leaf) const {
  if (leaf.urgency < kInfinity) return Obstacle::resolution;
  const auto differences = std::span(leaf.sides_and_bounds).subspan(d_, m_);
  if (leaf.defined && measures_ > m_ && std::ranges::all_of(differences, &Interval::is_bounded))
    return Obstacle::zero;
  return leaf.straddles ? Obstacle::edge : Obstacle::undefined;
}

void BranchAndBound::advance(Index boxes, double enough) {
  for (const Index end = inspected + boxes; inspected < end && !refuted && urgency() > enough;) {
    // Early waves are small, so that a dive to one bad point wastes little beside it.
    const auto wave = static_cast<std::size_t>(
        std::min(std::clamp<Index>(inspected / 32, 8, 256), end - inspected));
    std::vector<Leaf> halves;
    while (halves.size() < wave && urgency() > enough) {
      std::ranges::pop_heap(open_, less_urgent);
      Leaf leaf = std::move(open_.back());
      open_.pop_back();
      // The range found so far may have grown, and left this box less urgent than it was.
      if (urgency_of(leaf) < leaf.urgency) {
        file(std::move(leaf));
      } else if (leaf.inspected) {
        halves.insert(halves.end(), {leaf.half(false), leaf.half(true)});
      } else {
        halves.push_back(std::move(leaf));
      }
    }
    // A half that the budget has no room for waits for the next call.
    if (std::ssize(halves) > end - inspected) {
      file(std::move(halves.back()));
      halves.pop_back();
    }
    inspect(halves);
    poll_interrupt();
  }
}

double BranchAndBound::forecast(int descents) {
  constexpr int kDeepest = 60;
  std::vector<double> sizes(std::max(descents, 1));
  const Urgency urgency = [this](Index o, const Interval& bounds) { return urgency_of(o, bounds); };
  parallel_for(std::ssize(sizes), threads(), [&](Index descent, int thread) {
    std::mt19937_64 random(descent);
    std::vector<double> point(d_);
    for (Leaf leaf = root_;; leaf = leaf.half(random() & 1)) {
      inspector(thread).inspect(leaf, urgency, 1, point.data());
      sizes[descent] += std::ldexp(1.0, leaf.depth);
      if (leaf.urgency <= 1 || leaf.axis < 0 || leaf.depth == kDeepest) break;
    }
  });
  // The estimates have a long tail, so the largest is left out.
  std::ranges::sort(sizes);
  if (sizes.size() > 1) sizes.pop_back();
  double total = 0;
  for (const double size : sizes) total += size;
  return total / static_cast<double>(sizes.size());
}

std::vector<double> BranchAndBound::centre(const Leaf& leaf) const {
  std::vector<double> point(d_);
  for (Index i = 0; i < d_; ++i) point[i] = leaf.sides_and_bounds[i].middle();
  return point;
}

std::vector<double> BranchAndBound::most_urgent_point() const {
  return centre(open_.empty() ? root_ : open_.front());
}

std::vector<Interval> BranchAndBound::bounds() const {
  std::vector<Interval> result = settled_;
  for (const Leaf& leaf : open_) {
    for (Index k = 0; k < measures_; ++k) {
      result[k] = hull(result[k], leaf.defined ? leaf.sides_and_bounds[d_ + k] : Interval::whole());
    }
  }
  return result;
}

}  // namespace widenet
