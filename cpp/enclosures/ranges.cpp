#include "enclosures/ranges.hpp"

namespace widenet::ranges {
namespace {

// The one assumption on the maths library: a result is within this share of the true value, or
// within kTiny of it. That is at least 8 units in the last place.
constexpr double kLibraryError = 0x1p-49;

Interval from_library(double value) {
  const double finite = std::clamp(value, -kLargest, kLargest);
  // The extra quarter covers the rounding of these very lines.
  const double error = 1.25 * kLibraryError * std::abs(finite) + 2 * kTiny;
  return {std::min(value, finite - error), std::max(value, finite + error)};
}

// For a function that never decreases, stays within `limits`, and is exactly y0 at x0. Knowing
// that one value keeps results on the right side of it, so that sqrt(log(x)) is defined from 1.
template <class Function>
Interval rising(const Interval& x, Function&& f, Interval limits, double x0, double y0) {
  if (x.lo >= x0) limits.lo = y0;
  if (x.hi <= x0) limits.hi = y0;
  const Interval low = from_library(f(x.lo));
  const Interval high = x.hi == x.lo ? low : from_library(f(x.hi));
  return meet({std::min(low.lo, kLargest / 2), std::max(high.hi, -kLargest / 2)}, limits);
}

Interval at_least(const Interval& x, double least) {
  return {std::max(x.lo, least), std::max(x.hi, least)};
}

// Less than pi wide, the wave turns at most once, and only if its slope changes sign.
template <class Value, class Slope>
Interval wave(const Interval& x, Value&& value, Slope&& slope) {
  if (x.lo == x.hi) return meet(value(x.lo), {-1, 1});
  const double middle = x.middle();
  if (!(middle - x.lo < 3.1 && x.hi - middle < 3.1)) return {-1, 1};
  Interval range = hull(value(x.lo), value(x.hi));
  const double slopes[] = {slope(x.lo), slope(middle), slope(x.hi)};
  if (slopes[1] == 0) range = hull(range, value(middle));
  for (int half = 0; half < 2; ++half) {
    if (slopes[half] > 0 && slopes[half + 1] < 0) range.hi = 1;
    if (slopes[half] < 0 && slopes[half + 1] > 0) range.lo = -1;
  }
  return meet(range, {-1, 1});
}

}  // namespace

Interval exp(const Interval& x) {
  return rising(x, [](double z) { return std::exp(z); }, kPositive, 0, 1);
}
Interval expm1(const Interval& x) {
  return rising(x, [](double z) { return std::expm1(z); }, {-1, kInfinity}, 0, 0);
}
Interval log(const Interval& x) {
  return rising(at_least(x, 0), [](double z) { return std::log(z); }, Interval::whole(), 1, 0);
}
Interval log1p(const Interval& x) {
  return rising(at_least(x, -1), [](double z) { return std::log1p(z); }, Interval::whole(), 0, 0);
}
Interval atan(const Interval& x) {
  return rising(x, [](double z) { return std::atan(z); }, {-2, 2}, 0, 0);
}
Interval tanh(const Interval& x) {
  return rising(x, [](double z) { return std::tanh(z); }, {-1, 1}, 0, 0);
}
Interval erf(const Interval& x) {
  return rising(x, [](double z) { return std::erf(z); }, {-1, 1}, 0, 0);
}

Interval power(const Interval& x, double exponent) {
  const Interval base = at_least(x, 0) + 0;  // The sum turns -0 into 0.
  if (exponent == 0.5) return {exact_root(base.lo).lo, exact_root(base.hi).hi};
  if (exponent < 0) {
    return -rising(base, [=](double z) { return -std::pow(z, exponent); }, -kPositive, 1, -1);
  }
  if (base.hi == 0) return 0;
  return rising(base, [=](double z) { return std::pow(z, exponent); }, kPositive, 1, 1);
}

Interval sin(const Interval& x) {
  return wave(
      x, [](double z) { return z == 0 ? 0 : from_library(std::sin(z)); },
      [](double z) { return std::cos(z); });
}
Interval cos(const Interval& x) {
  return wave(
      x, [](double z) { return z == 0 ? 1 : from_library(std::cos(z)); },
      [](double z) { return -std::sin(z); });
}

Interval sigmoid(const Interval& x) { return 1 / (1 + exp(-x)); }

Interval normal(const Interval& x) { return 0.5 * (1 + erf(x * exact_root(0.5))); }

Interval gated(const Interval& x, Interval (*gate)(const Interval&), Interval dip, double least) {
  const auto at = [&](double z) -> Interval {
    if (z < -700) return {-0x1p-900, 0};
    return z == kInfinity ? Interval(1, kInfinity) : z * gate(z);
  };
  const Interval ends = hull(at(x.lo), at(x.hi));
  const double low = x.lo >= dip.hi ? at(x.lo).lo : x.hi <= dip.lo ? ends.lo : least;
  return {low, ends.hi};
}

}  // namespace widenet::ranges
