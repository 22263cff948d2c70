// The elementwise activations. To add one, define it here and put it in ElementwiseActivations.
//
// `value` is within 4 epsilon of the larger of 1 and the true value, for every finite input, and
// passes NaN through. `slope` is the derivative; at a kink it takes the flatter side.
#pragma once

#include <tuple>

#include "kernels/elementary.hpp"

namespace widenet {

// Declares one of the two formulas, as a function of a pack z of type P.
#define WIDENET_FORMULA(name) \
  template <class P>          \
  WIDENET_INLINE static P name([[maybe_unused]] const P& z)

struct Identity {
  static constexpr const char* name = "identity";
  WIDENET_FORMULA(value) { return z; }
  WIDENET_FORMULA(slope) { return P(1); }
};

struct Relu {
  static constexpr const char* name = "relu";
  WIDENET_FORMULA(value) { return max(z, P(0)); }
  WIDENET_FORMULA(slope) { return (P(0) < z) & P(1); }
};

struct Relu2 {
  static constexpr const char* name = "relu2";
  WIDENET_FORMULA(value) { return Relu::value(z) * Relu::value(z); }
  WIDENET_FORMULA(slope) { return Relu::value(z + z); }
};

struct LeakyRelu {
  static constexpr const char* name = "leaky_relu";
  static constexpr double kLeak = 0.01;
  WIDENET_FORMULA(value) { return max(z, z * P(kLeak)); }
  WIDENET_FORMULA(slope) { return select(P(0) < z, P(1), P(kLeak)); }
};

// Past this, 1 + exp(-z) is 1 in either dtype.
inline constexpr double kSaturated = 40;

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  // 1 + exp(-z). At the lower clamp the scale is infinity, which makes the sigmoid exactly 0.
  WIDENET_FORMULA(denominator) {
    const SplitExp<P, -1> e(clamp(z, -kLogOverflow<typename P::Scalar>, kSaturated));
    return madd(e.scale, madd(e.rest, e.ratio, P(1)), P(1));
  }
  WIDENET_FORMULA(value) { return P(1) / denominator(z); }
  WIDENET_FORMULA(slope) {
    const P e = exponential<-1>(abs(z));
    return e / madd(e, e + P(2), P(1));
  }
};

struct Tanh {
  static constexpr const char* name = "tanh";
  // Going through expm1(2z) keeps small values accurate.
  WIDENET_FORMULA(value) {
    const SplitExp<P, 2, false> e(clamp(z, -kSaturated / 2, kSaturated / 2));
    const P expm1 = madd(e.scale * e.rest, e.ratio, e.scale - P(1));
    return expm1 / (expm1 + P(2));
  }
  WIDENET_FORMULA(slope) { return P(4) * Sigmoid::slope(z + z); }
};

struct Softplus {
  static constexpr const char* name = "softplus";
  WIDENET_FORMULA(value) { return Relu::value(z) + log1p_unit(exponential<-1>(abs(z))); }
  WIDENET_FORMULA(slope) { return Sigmoid::value(z); }
};

// The exact form, z Phi(z).
struct Gelu {
  static constexpr const char* name = "gelu";
  WIDENET_FORMULA(value) {
    const P a = min(abs(z), P(kSaturated));
    return madd(-a, normal_tail(a, exponential(P(-0.5) * a * a)), Relu::value(z));
  }
  WIDENET_FORMULA(slope) {
    constexpr double density = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
    const P a = min(abs(z), P(kSaturated));
    const P bell = exponential(P(-0.5) * a * a);
    const P left = madd(a * P(-density), bell, normal_tail(a, bell));
    return select(z < P(0), left, P(1) - left);
  }
};

struct Silu {
  static constexpr const char* name = "silu";
  static constexpr double kFar = 1000;  // Keeps an infinite z from meeting an infinite exp(-z).
  WIDENET_FORMULA(value) { return max(z, P(-kFar)) / Sigmoid::denominator(z); }
  WIDENET_FORMULA(slope) {
    return madd(clamp(z, -kFar, kFar), Sigmoid::slope(z), Sigmoid::value(z));
  }
};

struct Sin {
  static constexpr const char* name = "sin";
  WIDENET_FORMULA(value) { return sinusoid<false>(z); }
  WIDENET_FORMULA(slope) { return sinusoid<true>(z); }
};

struct Gaussian {
  static constexpr const char* name = "gaussian";
  WIDENET_FORMULA(value) { return exponential<-1>(z * z); }
  WIDENET_FORMULA(slope) { return P(-2) * clamp(z, -kSaturated, kSaturated) * value(z); }
};

struct Exp {
  static constexpr const char* name = "exp";
  WIDENET_FORMULA(value) { return exponential(z); }
  WIDENET_FORMULA(slope) { return exponential(z); }
};

struct Square {
  static constexpr const char* name = "square";
  WIDENET_FORMULA(value) { return z * z; }
  WIDENET_FORMULA(slope) { return z + z; }
};

struct Step {
  static constexpr const char* name = "step";
  // The clamp gives 1 for every number, and NaN for NaN.
  WIDENET_FORMULA(value) { return and_not(clamp(z, 1, 1), z < P(0)); }
  WIDENET_FORMULA(slope) { return P(0); }
};

struct Clip01 {
  static constexpr const char* name = "clip01";
  WIDENET_FORMULA(value) { return clamp(z, 0, 1); }
  WIDENET_FORMULA(slope) { return (P(0) < z) & (z < P(1)) & P(1); }
};

#undef WIDENET_FORMULA

using ElementwiseActivations = std::tuple<Identity, Relu, Relu2, LeakyRelu, Sigmoid, Tanh, Softplus,
                                          Gelu, Silu, Sin, Gaussian, Exp, Square, Step, Clip01>;

}  // namespace widenet
