// Polynomials that follow functions of one variable, with bounds on their errors.
#pragma once

#include <array>

#include "verify/interval.hpp"

namespace widenet {

inline constexpr int kMaxOrder = 14;

// The argument is z = centre + scale s, for |s| <= 1, and is also known to lie in `over`.
struct Window {
  double centre, scale;
  Interval over;  // It holds the centre.
  double reach;   // At least |z - centre|.
  int order;      // The highest degree allowed.
};

// The function is within `tail` of a polynomial in s, whose coefficients lie in these balls.
// A tail that is infinite or NaN means that no polynomial was found.
struct Series {
  std::array<Ball, kMaxOrder + 1> terms;
  int degree;
  double tail;

  static Series none() { return {{0}, 0, kInfinity}; }
};

namespace series {

Series exp(const Window& w);
Series expm1(const Window& w);
Series log(const Window& w);
Series log1p(const Window& w);
Series reciprocal(const Window& w);
Series power(const Window& w, double exponent);
Series sin(const Window& w);
Series cos(const Window& w);
Series atan(const Window& w);
Series tanh(const Window& w);
Series erf(const Window& w);
Series sigmoid(const Window& w);
Series softplus(const Window& w);
Series silu(const Window& w);
Series gelu(const Window& w);
Series gaussian(const Window& w);
Series square(const Window& w);
Series relu2(const Window& w);
// A function that is 0 at 0, with one slope below that and another above.
Series bend(const Window& w, double left, double right);
Series clip01(const Window& w);

}  // namespace series
}  // namespace widenet
