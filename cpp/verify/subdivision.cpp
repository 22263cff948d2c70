#include "verify/subdivision.hpp"

#include "verify/polynomials.hpp"

namespace widenet {
namespace {

// Few models need this many. With fewer, proofs with six inputs take longer.
constexpr int kMostCuts = 128;
// A bound this near a value of the polynomial cannot be tightened by much.
constexpr double kNearEnough = 1.01;

// kShares[k][j] is the coefficient of t^j in ((1 + t) / 2)^k. Each is exact, and a row sums to 1.
constexpr auto kShares = [] {
  std::array<std::array<double, kMaxOrder + 1>, kMaxOrder + 1> shares{{{1}}};
  for (int k = 1; k <= kMaxOrder; ++k) {
    for (int j = 0; j <= k; ++j)
      shares[k][j] = (shares[k - 1][j] + (j > 0 ? shares[k - 1][j - 1] : 0)) / 2;
  }
  return shares;
}();

struct Piece {
  TaylorModel model;
  double urgency;

  bool operator<(const Piece& other) const { return urgency < other.urgency; }
};

// Puts (t - 1) / 2 and (t + 1) / 2 in place of one variable. `lower` is the polynomial to begin.
void halve(const Monomials& monomials, Index axis, int degree, double* lower, double* upper) {
  const std::int32_t* const raised = monomials.products(1 + axis);
  const std::int32_t* start = monomials.without(axis);
  for (int rest = 0; rest <= degree; ++rest) {
    // Each monomial without the variable starts a polynomial in that variable alone.
    for (const int top = degree - rest; *start < monomials.up_to(rest); ++start) {
      Index places[kMaxOrder + 1];
      double terms[kMaxOrder + 1];
      for (int k = 0; k <= top; ++k) {
        places[k] = k == 0 ? *start : raised[places[k - 1]];
        terms[k] = lower[places[k]];
      }
      for (int j = 0; j <= top; ++j) {
        double even = 0, odd = 0;
        for (int k = j; k <= top; k += 2) even += kShares[k][j] * terms[k];
        for (int k = j + 1; k <= top; k += 2) odd += kShares[k][j] * terms[k];
        lower[places[j]] = even - odd;
        upper[places[j]] = even + odd;
      }
    }
  }
}

// Halving shrinks the highest degrees fastest, and they hold most of the terms.
void drop_degrees(const Monomials& monomials, double negligible, TaylorModel& a) {
  for (; a.degree > 2; --a.degree) {
    const double top =
        sum_of_sizes(a.terms, monomials.up_to(a.degree - 1), monomials.up_to(a.degree));
    if (!(top <= negligible)) return;
    a.remainder = inflate(a.remainder + top);
  }
}

}  // namespace

Interval subdivided_range(TaylorAlgebra& algebra, const TaylorModel& model,
                          const std::function<double(const Interval&)>& urgency, double enough,
                          double negligible) {
  const auto at_centre = [&](const TaylorModel& a) {
    return urgency({a.terms[0] - a.remainder, a.terms[0] + a.remainder});
  };
  // The range of a line is exact already.
  if (model.degree < 2 || !(at_centre(model) <= 1)) return model.range;

  const auto pieces = algebra.allocate<Piece>(kMostCuts + 1);
  const auto scores = algebra.allocate<double>(algebra.axes);
  // Halving never adds to the sum of the coefficients' sizes, of which its rounding is a share.
  const double rounding = (model.degree + 2) * kRoundoff * model.size();
  double reached = 0;
  auto end = pieces.begin();
  const auto keep = [&](TaylorModel a) {
    drop_degrees(algebra.monomials, negligible, a);
    a.range = algebra.tight_range(a);
    reached = std::max(reached, at_centre(a));
    *end++ = {a, urgency(a.range)};
    std::push_heap(pieces.begin(), end);
  };

  const auto copy_of = [&](TaylorModel a) {
    const std::span terms(a.terms, algebra.monomials.up_to(a.degree));
    a.terms = algebra.allocate<double>(std::ssize(terms)).data();
    std::ranges::copy(terms, a.terms);
    return a;
  };

  keep(copy_of(model));
  for (int cuts = 0; cuts < kMostCuts; ++cuts) {
    const double within_reach = std::max(enough, std::min(kNearEnough * reached, 1.0));
    if (reached > 1 || pieces[0].urgency <= within_reach) break;
    std::pop_heap(pieces.begin(), end);
    TaylorModel lower = (--end)->model;
    lower.remainder = inflate(lower.remainder + rounding);
    const TaylorModel upper = copy_of(lower);
    std::ranges::fill(scores, 0.0);
    algebra.add_variation(lower, 1, 0.5, scores.data());
    const Index axis = std::ranges::max_element(scores) - scores.begin();
    halve(algebra.monomials, axis, lower.degree, lower.terms, upper.terms);
    keep(lower);
    keep(upper);
  }
  Interval range = pieces[0].model.range;
  for (auto piece = pieces.begin(); piece != end; ++piece) range = hull(range, piece->model.range);
  return range;
}

}  // namespace widenet
