#include "verify/taylor.hpp"

namespace widenet {
namespace {

// Blame stays finite, so that it can still be compared on unbounded boxes.
double capped(double x) { return x < 1e30 ? x : 1e30; }

double sum_of_sizes(const double* terms, Index first, Index end) {
  double sums[8] = {};
  for (; first + 8 <= end; first += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += std::abs(terms[first + lane]);
  }
  for (; first < end; ++first) sums[0] += std::abs(terms[first]);
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

}  // namespace

TaylorAlgebra::TaylorAlgebra(const Monomials& table, bool with_logarithms)
    : monomials(table),
      axes(table.order > 0 ? table.variables : 0),
      follows_logarithms(with_logarithms),
      first_block_(std::min<Index>(8192 * (table.up_to(table.order) + 32), 1 << 23)),
      memory_(first_block_.data(), first_block_.size()),
      scratch_(table.up_to(table.order)),
      cause_(axes) {}

double* TaylorAlgebra::zeros(Index count) {
  double* const data = allocate<double>(count + 1).data();
  std::fill_n(data, count, 0.0);
  return data;
}

TaylorModel TaylorAlgebra::blank(int degree) {
  const Index count = monomials.up_to(degree);
  double* const data = zeros(count + axes);
  return {data, degree, 0, Interval::whole(), true, 0, data + count};
}

std::span<TaylorModel> TaylorAlgebra::start(std::span<const Interval> box) {
  memory_.release();
  const auto models = allocate<TaylorModel>(std::ssize(box));
  for (Index i = 0; i < std::ssize(box); ++i) {
    TaylorModel& x = models[i];
    if (axes == 0 || !box[i].is_bounded()) {
      x = constant(box[i]);
      if (axes > 0) x.blame[i] = capped(x.remainder);
    } else {
      x = blank(1);
      x.range = box[i];
      x.terms[0] = box[i].middle();
      x.terms[1 + i] = x.swing = box[i].reach(x.terms[0]);
    }
  }
  return models;
}

TaylorModel TaylorAlgebra::constant(const Interval& value) { return loose(value, true, nullptr); }

TaylorModel TaylorAlgebra::loose(const Interval& range, bool defined, const double* cause) {
  TaylorModel result = blank(0);
  result.terms[0] = range.middle();
  result.remainder = range.reach(result.terms[0]);
  result.range = range;
  result.defined = defined;
  if (cause) charge(result, defined ? result.remainder : kInfinity, cause);
  return result;
}

TaylorModel TaylorAlgebra::perturbed(TaylorModel a, double error, const Interval& range) {
  a.remainder = inflate(a.remainder + error);
  a.range = range;
  a.logarithm = nullptr;
  return a;
}

void TaylorAlgebra::add_variation(const TaylorModel& a, double weight, double linear_weight,
                                  double* by_axis) {
  // Each monomial passes its size down its chain of parents, and so to each of its variables.
  const Index count = monomials.up_to(a.degree);
  for (Index m = 1; m < count; ++m) {
    scratch_[m] = capped(std::abs(a.terms[m])) * (m <= axes ? linear_weight : weight);
  }
  for (Index m = count - 1; m > 0; --m) {
    by_axis[monomials.last[m]] += scratch_[m];
    if (m > axes) scratch_[monomials.parent[m]] += scratch_[m];
  }
}

double* TaylorAlgebra::causes(const TaylorModel& a, const TaylorModel* b) {
  std::copy_n(a.blame, axes, cause_.data());
  add_variation(a, 1, 1, cause_.data());
  if (b) {
    // The operands may have any units, so each counts in proportion to its own variation.
    const double ratio =
        capped(a.swing + a.remainder + kTiny) / capped(b->swing + b->remainder + kTiny);
    for (Index i = 0; i < axes; ++i) cause_[i] += capped(ratio * b->blame[i]);
    add_variation(*b, capped(ratio), capped(ratio), cause_.data());
  }
  return cause_.data();
}

void TaylorAlgebra::charge(TaylorModel& a, double amount, const double* cause) const {
  double total = kTiny;
  for (Index i = 0; i < axes; ++i) total += cause[i];
  for (Index i = 0; i < axes; ++i) a.blame[i] += capped(amount) * (cause[i] / total);
}

const double* TaylorAlgebra::cause_among(std::span<const TaylorModel> models,
                                         std::span<const double> weights) {
  TaylorModel sum = blank(0);
  for (std::size_t k = 0; k < models.size(); ++k) {
    if (weights[k] > 0) charge(sum, weights[k], causes(models[k]));
  }
  return sum.blame;
}

Interval TaylorAlgebra::tight_range(const TaylorModel& a) const {
  double below = a.remainder, above = a.remainder;
  for (Index m = 1; m < monomials.up_to(a.degree); ++m) {
    const double term = a.terms[m];
    above += monomials.is_even[m] ? std::max(term, 0.0) : std::abs(term);
    below += monomials.is_even[m] ? std::max(-term, 0.0) : std::abs(term);
  }
  return meet(a.range, a.terms[0] + Interval(-inflate(below), inflate(above)));
}

TaylorModel TaylorAlgebra::finish(TaylorModel a, const Interval& range) {
  const Index count = monomials.up_to(a.degree);
  a.swing = inflate(sum_of_sizes(a.terms, 1, count));
  a.range = range;
  if (a.size() + a.remainder < kInfinity) {
    a.range = meet(range, a.terms[0] + plus_or_minus(inflate(a.swing + a.remainder)));
    if (a.remainder < a.range.hi / 2 - a.range.lo / 2) return a;
  }
  return loose(a.range, a.defined, causes(a));
}

TaylorModel TaylorAlgebra::combine(const TaylorModel& a, double sign, const TaylorModel& b,
                                   const Interval& range) {
  TaylorModel result = blank(std::max(a.degree, b.degree));
  std::copy_n(a.terms, monomials.up_to(a.degree), result.terms);
  for (Index m = 0, end = monomials.up_to(b.degree); m < end; ++m)
    result.terms[m] += sign * b.terms[m];
  for (Index i = 0; i < axes; ++i) result.blame[i] = a.blame[i] + b.blame[i];
  const double rounding = kRoundoff * (std::abs(result.terms[0]) + a.swing + b.swing);
  result.remainder = inflate(a.remainder + b.remainder + rounding);
  result.defined = a.defined && b.defined;
  return finish(result, range);
}

// Adds the product of the polynomials, and returns a bound on the terms left out and on rounding.
double TaylorAlgebra::multiply_terms(const TaylorModel& a, const TaylorModel& b,
                                     TaylorModel& result) const {
  double sizes[kMaxOrder + 1];
  for (int k = 0; k <= b.degree; ++k) {
    sizes[k] = sum_of_sizes(b.terms, monomials.up_to(k - 1), monomials.up_to(k));
  }
  double error = 0;
  for (int j = 0; j <= a.degree; ++j) {
    const Index first = monomials.up_to(j - 1), end = monomials.up_to(j);
    const Index partners = monomials.up_to(std::min(b.degree, monomials.order - j));
    for (Index i = first; i < end; ++i) {
      const double factor = a.terms[i];
      if (factor == 0) continue;
      const std::int32_t* const places = monomials.products(i);
      for (Index m = 0; m < partners; ++m) result.terms[places[m]] += factor * b.terms[m];
    }
    const double size = sum_of_sizes(a.terms, first, end);
    for (int k = 0; k <= b.degree; ++k) {
      // A monomial of degree n has at most 2^n divisors, so that many terms are added into it.
      error += size * sizes[k] * (j + k > monomials.order ? 1 : kRoundoff * (1 << (j + k)));
    }
  }
  return inflate(error);
}

TaylorModel TaylorAlgebra::product(const TaylorModel& a, const TaylorModel& b,
                                   const Interval& range) {
  TaylorModel result = blank(std::min(a.degree + b.degree, monomials.order));
  const double error =
      a.degree <= b.degree ? multiply_terms(a, b, result) : multiply_terms(b, a, result);
  // With polynomials P and Q, ab - PQ is (a - P) b + P (b - Q).
  const double by_a = b.range.magnitude(), by_b = a.size();
  result.remainder = inflate(error + a.remainder * by_a + by_b * b.remainder);
  for (Index i = 0; i < axes; ++i) {
    result.blame[i] = capped(a.blame[i] * capped(by_a) + b.blame[i] * capped(a.range.magnitude()));
  }
  if (a.degree + b.degree > monomials.order) charge(result, error, causes(a, &b));
  result.defined = a.defined && b.defined;
  return finish(result, range);
}

TaylorModel TaylorAlgebra::multiply(const TaylorModel& a, const TaylorModel& b) {
  return product(a, b, a.range * b.range);
}

TaylorModel TaylorAlgebra::divide(const TaylorModel& a, const TaylorModel& b) {
  static const Function& reciprocal = function_named("reciprocal");
  const TaylorModel inverse = apply(reciprocal, b);
  // A denominator that may be zero is the cause, whatever the numerator does.
  if (!inverse.defined) return loose(Interval::whole(), false, inverse.blame);
  return product(a, inverse, a.range / b.range);
}

TaylorModel TaylorAlgebra::maximum(const TaylorModel& a, const TaylorModel& b) {
  static const Function& relu = function_named("relu");
  const Interval range{std::max(a.range.lo, b.range.lo), std::max(a.range.hi, b.range.hi)};
  const TaylorModel gap = subtract(a, b);
  if (gap.defined && gap.range.lo >= 0) return perturbed(a, 0, meet(a.range, range));
  if (gap.defined && gap.range.hi <= 0) return perturbed(b, 0, meet(b.range, range));
  return combine(b, 1, apply(relu, gap), range);
}

TaylorModel TaylorAlgebra::minimum(const TaylorModel& a, const TaylorModel& b) {
  return negate(maximum(negate(a), negate(b)));
}

TaylorModel TaylorAlgebra::choose(const TaylorModel& condition, const TaylorModel& a,
                                  const TaylorModel& b) {
  if (condition.defined && condition.range.lo == 1) return a;
  if (condition.defined && condition.range.hi == 0) return b;
  // It is within half the branches' distance of their mean.
  const TaylorModel gap = subtract(a, b);
  TaylorModel half = multiply(constant(0.5), gap);
  const double distance = half.range.magnitude();
  half.remainder = inflate(half.remainder + distance);
  half.defined &= condition.defined;
  charge(half, half.defined ? distance : kInfinity, condition.blame);
  return combine(b, 1, half, hull(a.range, b.range));
}

// For an argument of degree 1, the powers follow from the multinomial theorem, with no tail.
double TaylorAlgebra::substitute_line(const Series& series, const TaylorModel& a, double scale,
                                      TaylorModel& result) {
  double* const powers = scratch_.data();
  double error = 0;
  result.terms[0] = series.terms[0].mid;
  for (Index i = 1; i <= axes; ++i) powers[i] = a.terms[i] / scale;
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

// Horner's rule. The argument's coefficients add up to at most 1 in size, so errors do not grow.
double TaylorAlgebra::substitute(const Series& series, const TaylorModel& a, double scale,
                                 TaylorModel& result) {
  TaylorModel s = blank(a.degree), sum = blank(result.degree), next = result;
  for (Index m = 1, end = monomials.up_to(a.degree); m < end; ++m) s.terms[m] = a.terms[m] / scale;
  if (series.degree % 2 == 0) std::swap(sum, next);  // The last sum must land in `result`.
  sum.degree = 0;
  sum.terms[0] = series.terms[series.degree].mid;
  double error = 0;
  for (int k = series.degree - 1; k >= 0; --k) {
    next.degree = std::min(sum.degree + s.degree, monomials.order);
    std::fill_n(next.terms, monomials.up_to(next.degree), 0.0);
    error += multiply_terms(s, sum, next);
    next.terms[0] = series.terms[k].mid;
    std::swap(sum, next);
  }
  return inflate(error);
}

TaylorModel TaylorAlgebra::apply(const Function& f, const TaylorModel& a) {
  const Interval range = f.range(a.range);
  const bool defined = a.defined && f.covers(a.range);
  const double centre = a.terms[0], scale = inflate(a.swing + a.remainder);
  if (!defined || a.degree == 0 || range.lo == range.hi || !(scale < kInfinity)) {
    return loose(range, defined, causes(a));
  }
  const Interval over = hull(a.range, centre);
  const Series series =
      f.expand({centre, scale, over, std::min(over.reach(centre), scale), monomials.order});
  double error = series.tail, steepness = 0;
  for (int k = 0; k <= series.degree; ++k) {
    error += series.terms[k].radius;
    steepness += k * std::abs(series.terms[k].mid);
  }
  // The argument's own remainder, and the rounding in scaling it, pass through the polynomial's
  // slope.
  const double passed = steepness * inflate(a.remainder / scale + kRoundoff);
  if (!(error + passed < range.hi / 2 - range.lo / 2)) return loose(range, true, causes(a));

  TaylorModel result = blank(std::min(series.degree * a.degree, monomials.order));
  error += a.degree == 1 ? substitute_line(series, a, scale, result)
                         : substitute(series, a, scale, result);
  result.remainder = inflate(error + passed);
  for (Index i = 0; i < axes; ++i) result.blame[i] = capped(steepness * (a.blame[i] / scale));
  charge(result, error, causes(a));
  return finish(result, range);
}

}  // namespace widenet
