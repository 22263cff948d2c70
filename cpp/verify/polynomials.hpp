// Truncated arithmetic on polynomials over [-1, 1]^d, with bounds on what it leaves out.
//
// A coefficient is a double, or a pack that holds one polynomial in each lane. Each lane gets the
// same operations as a double would.
#pragma once

#include "enclosures/series.hpp"
#include "kernels/pack.hpp"
#include "verify/monomials.hpp"

namespace widenet {

template <class Number>
struct Polynomial {
  Number* terms;  // The coefficients of the monomials up to `degree`.
  int degree;
};

inline bool is_zero(double x) { return x == 0; }
// Lanes are seldom all zero, so the test would not pay.
inline bool is_zero(const Pack<double>&) { return false; }

inline double sum_of_sizes(const double* terms, Index first, Index end) {
  double sums[8] = {};
  for (; first + 8 <= end; first += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += std::abs(terms[first + lane]);
  }
  for (; first < end; ++first) sums[0] += std::abs(terms[first]);
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

inline Pack<double> sum_of_sizes(const Pack<double>* terms, Index first, Index end) {
  Pack<double> sum = 0;
  for (; first < end; ++first) sum = sum + abs(terms[first]);
  return sum;
}

// The sum of the sizes of the coefficients of each degree.
template <class Number>
struct Sizes {
  Sizes(const Monomials& monomials, const Polynomial<Number>& p) : degree(p.degree) {
    for (int k = 0; k <= degree; ++k)
      of[k] = sum_of_sizes(p.terms, monomials.up_to(k - 1), monomials.up_to(k));
  }

  Number of[kMaxOrder + 1];
  int degree;
};

// Adds to `sum` the terms of a b up to `order`.
template <class Number>
void add_product(const Monomials& monomials, const Polynomial<Number>& a,
                 const Polynomial<Number>& b, int order, Number* __restrict sum) {
  // Of two monomials, the one of lower degree is in the outer loop, so the inner loop is long.
  const auto add = [&](const Polynomial<Number>& low, const Polynomial<Number>& high, int gap) {
    for (int j = 0; j <= low.degree && j + gap <= std::min(high.degree, order - j); ++j) {
      const Index first = monomials.up_to(j + gap - 1);
      const Index end = monomials.up_to(std::min(high.degree, order - j));
      const Number* const partners = high.terms;
      for (Index i = monomials.up_to(j - 1), last = monomials.up_to(j); i < last; ++i) {
        const Number factor = low.terms[i];
        if (is_zero(factor)) continue;
        const std::int32_t* const places = monomials.products(i);
        for (Index m = first; m < end; ++m) sum[places[m]] = sum[places[m]] + factor * partners[m];
      }
    }
  };
  add(a, b, 0);
  add(b, a, 1);
}

// Once inflated, a bound on the terms that `add_product` leaves out, and on its rounding.
template <class Number>
Number product_error(const Sizes<Number>& a, const Sizes<Number>& b, int order) {
  Number error = 0;
  for (int j = 0; j <= a.degree; ++j) {
    Number row = 0;
    for (int k = 0; k <= b.degree; ++k) {
      // A monomial of degree n has at most 2^n divisors, so that many terms are added into it.
      row = row + a.of[j] * b.of[k] * Number(j + k > order ? 1 : kRoundoff * (1 << (j + k)));
    }
    error = error + row;
  }
  return error;
}

// Writes the sum of series[k] s^k to `result`, whose degree must be the lesser of that sum's and
// the order. Returns, once inflated, a bound on its error. `spare` has room for as many terms.
//
// This is Horner's rule. s has no constant term, so a partial sum that will be multiplied by s^k
// needs k degrees fewer. Its coefficients add up to at most 1 in size, so errors do not grow.
template <class Number>
Number compose(const Monomials& monomials, const Polynomial<Number>& series,
               const Polynomial<Number>& s, Number* result, Number* spare) {
  Polynomial<Number> sum{spare, 0}, next{result, 0};
  if (series.degree % 2 == 0) std::swap(sum, next);  // The last sum must land in `result`.
  sum.terms[0] = series.terms[series.degree];
  const Sizes<Number> sizes(monomials, s);
  Number error = 0;
  for (int k = series.degree - 1; k >= 0; --k) {
    next.degree = std::min(sum.degree + s.degree, monomials.order - k);
    std::fill_n(next.terms, monomials.up_to(next.degree), Number(0));
    add_product(monomials, s, sum, next.degree, next.terms);
    error = error + product_error(sizes, Sizes<Number>(monomials, sum), next.degree);
    next.terms[0] = series.terms[k];
    std::swap(sum, next);
  }
  return error;
}

}  // namespace widenet
