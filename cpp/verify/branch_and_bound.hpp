// Branch and bound on a network minus a formula, worst box first.
#pragma once

#include <deque>

#include "verify/inspector.hpp"

namespace widenet {

// Boxes are taken in waves of a fixed size and merged in order, so the threads change nothing.
class BranchAndBound {
 public:
  enum class Obstacle { none, undefined, rounding, resolution, zero, edge, membership };

  // Throws std::invalid_argument unless the parts fit together.
  explicit BranchAndBound(Problem problem);

  // Looks for a witness among (n, d) points of the box. Those not surely inside are ignored.
  void sample(std::vector<double> points);
  // Inspects this many more boxes, unless there is a witness or no box is above `enough`.
  void advance(Index boxes, double enough);
  // Estimates the boxes that a proof needs, from random descents (Knuth, 1975).
  double forecast(int descents);

  // The most urgent open box's urgency, or 0.
  double urgency() const { return open_.empty() ? 0 : open_.front().urgency; }
  std::vector<double> most_urgent_point() const;
  // For each of the problem's measures, sound bounds over the whole domain. Where it may be
  // undefined, they are infinite if a tolerance was given. In an empty region, lo is above hi.
  std::vector<Interval> bounds() const;

  Index inspected = 0;
  // A lower bound on the largest error, in tolerances, and the point that shows it.
  double seen = 0;
  std::vector<double> witness;
  bool refuted = false;
  // Why a proof is impossible, and where.
  Obstacle obstacle = Obstacle::none;
  std::vector<double> obstacle_point;

 private:
  bool proving() const { return !problem_.tolerances.empty(); }
  double urgency_of(Index output, const Interval& bounds) const;
  double urgency_of(const Leaf& leaf) const;
  Inspector& inspector(int thread) { return inspectors_[thread]; }
  int threads();
  void inspect(std::vector<Leaf>& leaves);
  void keep_inside(std::vector<double>& points);
  double least_error(Index output, double value, const Interval& wanted) const;
  void check_point(const double* point);
  Obstacle why_stuck(const Leaf& leaf) const;
  // The urgency at which a box needs no more work.
  double tight_enough() const;
  void file(Leaf leaf);
  void block(Obstacle kind, const double* point);
  std::vector<double> centre(const Leaf& leaf) const;

  const Problem problem_;
  const Index d_, m_, measures_;
  const Monomials monomials_, constants_;
  std::deque<Inspector> inspectors_;
  Leaf root_;
  std::vector<Leaf> open_;         // A heap.
  std::vector<Interval> settled_;  // The bounds on the boxes that are done with.
  std::vector<Interval> reached_;  // Values that no final range can leave out.
};

}  // namespace widenet
