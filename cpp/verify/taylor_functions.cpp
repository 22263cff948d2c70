// Functions of Taylor models: a function's series, with a model's polynomial as its argument.
#include <memory>
#include <utility>

#include "verify/polynomials.hpp"
#include "verify/taylor.hpp"

namespace widenet {
namespace {

// A series is first taken this many degrees past the order. Each gains less than the one before.
constexpr int kSpareDegrees = 4;
// That spreads its error over all of [-1, 1], so the argument must reach this share of it.
constexpr double kLeastReach = 0.7;

// The monic Chebyshev polynomials, by powers. Each coefficient is exact.
constexpr auto kChebyshev = [] {
  std::array<std::array<double, kMaxOrder + 1>, kMaxOrder + 1> monic{{{1}, {0, 1}, {-0.5, 0, 1}}};
  for (int k = 3; k <= kMaxOrder; ++k) {
    for (int j = 0; j <= k; ++j)
      monic[k][j] = (j > 0 ? monic[k - 1][j - 1] : 0) - monic[k - 2][j] / 4;
  }
  return monic;
}();

// Chebyshev economisation: on [-1, 1], s^k is within 2^(1 - k) of a polynomial of lower degree.
void economise(Series& series, int order) {
  for (int& k = series.degree; k > order; --k) {
    const Ball top = series.terms[k];
    series.tail = inflate(series.tail + top.radius + std::abs(top.mid) / (1 << (k - 1)));
    for (int j = k - 2; j >= 0; j -= 2)
      series.terms[j] = series.terms[j] + Ball(top.mid) * -kChebyshev[k][j];
  }
}

}  // namespace

// A function's series about the constant term of a model.
struct TaylorAlgebra::Expansion {
  TaylorModel* argument;  // The result takes its place.
  Series series;
  double scale;      // The series' variable is the rest of the argument over this.
  double steepness;  // At least the slope of the series' polynomial.
  double error;      // From the series' tail and its coefficients' radii.
  double passed;     // From the argument's remainder.
  Interval range;
};

bool TaylorAlgebra::expand(const Function& f, TaylorModel& a, Expansion& e) {
  e.argument = &a;
  e.range = f.range(a.range);
  e.scale = inflate(a.swing + a.remainder);
  const bool defined = a.defined && f.covers(a.range);
  if (defined && a.degree > 0 && e.range.lo != e.range.hi && e.scale < kInfinity) {
    const double centre = a.terms[0];
    const Interval over = hull(a.range, centre);
    const double reach = std::min(over.reach(centre), e.scale);
    const bool goes_past = economises && reach > kLeastReach * e.scale;
    const int order = monomials.order + (goes_past ? kSpareDegrees : 0);
    e.series = f.expand({centre, e.scale, over, reach, std::min(order, kMaxOrder)});
    economise(e.series, monomials.order);
    e.error = e.series.tail;
    e.steepness = 0;
    for (int k = 0; k <= e.series.degree; ++k) {
      e.error += e.series.terms[k].radius;
      e.steepness += k * std::abs(e.series.terms[k].mid);
    }
    // The argument's own remainder, and the rounding in scaling it, pass through the polynomial's
    // slope.
    e.passed = e.steepness * inflate(a.remainder / e.scale + kRoundoff);
    if (e.error + e.passed < e.range.hi / 2 - e.range.lo / 2) return true;
  }
  a = loose(e.range, defined, causes(a));
  return false;
}

// For an argument of degree 1, the powers follow from the multinomial theorem, with no tail.
double TaylorAlgebra::substitute_line(const Expansion& e, TaylorModel& result) {
  const Series& series = e.series;
  double* const powers = scratch_.data();
  double error = 0;
  result.terms[0] = series.terms[0].mid;
  for (Index i = 1; i <= axes; ++i) powers[i] = e.argument->terms[i] / e.scale;
  for (int k = 1; k <= series.degree; ++k) {
    const Index first = monomials.up_to(k - 1), end = monomials.up_to(k);
    double* __restrict to = powers + first;
    const double* const from = powers + monomials.up_to(k - 2);
    for (Index axis = 0; k > 1 && axis < axes; ++axis) {
      const double factor = powers[1 + axis];
      const Index count = monomials.leading(k - 1, axis);
      for (Index i = 0; i < count; ++i) to[i] = from[i] * factor;
      to += count;
    }
    const double coefficient = series.terms[k].mid;
    for (Index m = first; m < end; ++m)
      result.terms[m] = coefficient * (monomials.multinomial[m] * powers[m]);
    error += std::abs(coefficient) * (2 * k + 2) * kRoundoff;
  }
  return inflate(error);
}

void TaylorAlgebra::conclude(const Expansion& e, TaylorModel result, double substitution_error) {
  TaylorModel& a = *e.argument;
  const double error = e.error + substitution_error;
  result.remainder = inflate(error + e.passed);
  for (Index i = 0; i < axes; ++i) result.blame[i] = capped(e.steepness * (a.blame[i] / e.scale));
  charge(result, error, causes(a));
  a = finish(result, e.range);
}

template <class Number>
void TaylorAlgebra::substitute(std::span<const Expansion> batch) {
  constexpr Index lanes = sizeof(Number) / sizeof(double);
  const Index room = monomials.up_to(monomials.order);
  if (workspace_.empty()) workspace_.resize((3 * room + 1) * kLanes<double>);
  void* start = workspace_.data();
  std::size_t bytes = workspace_.size() * sizeof(double);
  auto* const memory = static_cast<Number*>(std::align(alignof(Number), 1, start, bytes));
  const auto lane = [](Number* numbers, Index k) { return reinterpret_cast<double*>(numbers) + k; };

  Number coefficients[kMaxOrder + 1];
  Polynomial<Number> series{coefficients, 0}, s{memory, 0};
  for (const Expansion& e : batch) {
    series.degree = std::max(series.degree, e.series.degree);
    s.degree = std::max(s.degree, e.argument->degree);
  }
  std::fill_n(series.terms, series.degree + 1, Number(0));
  std::fill_n(s.terms, monomials.up_to(s.degree), Number(0));
  Number scales = 1;
  for (Index k = 0; k < std::ssize(batch); ++k) {
    const Expansion& e = batch[k];
    *lane(&scales, k) = e.scale;
    for (int j = 0; j <= e.series.degree; ++j) *lane(series.terms + j, k) = e.series.terms[j].mid;
    const double* const terms = e.argument->terms;
    for (Index m = 1, end = monomials.up_to(e.argument->degree); m < end; ++m)
      lane(s.terms, k)[m * lanes] = terms[m];
  }
  for (Index m = 1, end = monomials.up_to(s.degree); m < end; ++m) s.terms[m] = s.terms[m] / scales;

  Number* const sums = memory + room;
  Number errors = compose(monomials, series, s, sums, sums + room);
  for (Index k = 0; k < std::ssize(batch); ++k) {
    const Expansion& e = batch[k];
    TaylorModel result = blank(std::min(e.series.degree * e.argument->degree, monomials.order));
    for (Index m = 0, end = monomials.up_to(result.degree); m < end; ++m)
      result.terms[m] = lane(sums, k)[m * lanes];
    conclude(e, result, inflate(*lane(&errors, k)));
  }
}

void TaylorAlgebra::apply_to_each(const Function& f, std::span<TaylorModel> models) {
  // Substitutions wait until they fill the lanes of a vector.
  Expansion batch[kLanes<double>];
  std::size_t waiting = 0;
  for (TaylorModel& a : models) {
    Expansion& e = batch[waiting];
    if (!expand(f, a, e)) continue;
    if (a.degree == 1) {
      TaylorModel result = blank(e.series.degree);
      conclude(e, result, substitute_line(e, result));
    } else if (++waiting == std::size(batch)) {
      substitute<Pack<double>>({batch, std::exchange(waiting, 0)});
    }
  }
  if (waiting > 1) substitute<Pack<double>>({batch, waiting});
  if (waiting == 1) substitute<double>({batch, waiting});
}

TaylorModel TaylorAlgebra::apply(const Function& f, const TaylorModel& a) {
  TaylorModel result = a;
  apply_to_each(f, {&result, 1});
  return result;
}

}  // namespace widenet
