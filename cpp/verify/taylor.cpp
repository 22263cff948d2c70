#include "verify/taylor.hpp"

#include "verify/polynomials.hpp"

namespace widenet {

TaylorAlgebra::TaylorAlgebra(const Monomials& table, bool with_logarithms, bool economising)
    : monomials(table),
      axes(table.order > 0 ? table.variables : 0),
      follows_logarithms(with_logarithms),
      economises(economising),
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
  if (a.degree == 0) return;
  double* const sizes = scratch_.data();
  for (Index m = 1; m <= axes; ++m) sizes[m] = capped(std::abs(a.terms[m])) * linear_weight;
  for (Index m = axes + 1, end = monomials.up_to(a.degree); m < end; ++m)
    sizes[m] = capped(std::abs(a.terms[m])) * weight;
  for (int k = a.degree; k > 1; --k) {
    double* __restrict const parents = sizes + monomials.up_to(k - 2);
    const double* children = sizes + monomials.up_to(k - 1);
    for (Index axis = 0; axis < axes; ++axis) {
      const Index count = monomials.leading(k - 1, axis);
      for (Index i = 0; i < count; ++i) parents[i] += children[i];
      by_axis[axis] += sum_of_sizes(children, 0, count);
      children += count;
    }
  }
  for (Index axis = 0; axis < axes; ++axis) by_axis[axis] += sizes[1 + axis];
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
  // Eight running sums let the compiler use vectors.
  double downs[8] = {a.remainder}, ups[8] = {a.remainder};
  const auto add = [&](Index m, Index lane) {
    const double term = a.terms[m], least = monomials.least[m] * term;
    ups[lane] += std::max(term, least);
    downs[lane] -= std::min(term, least);
  };
  const Index end = monomials.up_to(a.degree);
  Index m = 1;
  for (; m + 8 <= end; m += 8) {
    for (Index lane = 0; lane < 8; ++lane) add(m + lane, lane);
  }
  for (; m < end; ++m) add(m, 0);
  const double below = sum_of_sizes(downs, 0, 8), above = sum_of_sizes(ups, 0, 8);
  return meet(a.range, a.terms[0] + Interval(-inflate(below), inflate(above)));
}

TaylorModel TaylorAlgebra::finish(TaylorModel a, const Interval& range) {
  // A layer gives all its sums one degree, though a sum may read only inputs of a lower one.
  Index count = monomials.up_to(a.degree);
  while (count > 1 + axes && a.terms[count - 1] == 0) --count;
  while (a.degree > 1 && count <= monomials.up_to(a.degree - 1)) --a.degree;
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

TaylorModel TaylorAlgebra::product(const TaylorModel& a, const TaylorModel& b,
                                   const Interval& range) {
  TaylorModel result = blank(std::min(a.degree + b.degree, monomials.order));
  const Polynomial<double> p{a.terms, a.degree}, q{b.terms, b.degree};
  add_product(monomials, p, q, result.degree, result.terms);
  const double error =
      inflate(product_error<double>({monomials, p}, {monomials, q}, result.degree));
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

}  // namespace widenet
