// Arithmetic on Taylor models that also follows their logarithms.
//
// On a box over which a power law or an exponential spans decades, no polynomial follows it, but
// one does follow its logarithm. So log axes and exponentials start a model of that, and products
// and powers carry it on. Every other operation drops it, which is always sound.
#pragma once

#include <optional>

#include "verify/taylor.hpp"

namespace widenet::logarithms {

// A function of one variable, and what it does to a logarithm.
class Unary {
 public:
  // `exponent` is for "power". Throws std::invalid_argument for an unknown name.
  explicit Unary(std::string_view name, double exponent = 0);

  TaylorModel operator()(TaylorAlgebra& algebra, const TaylorModel& a) const;
  void apply_to_each(TaylorAlgebra& algebra, std::span<TaylorModel> models) const;
  bool is_exp() const { return kind_ == Kind::exp; }

  Function function;

 private:
  enum class Kind { other, exp, log, power };
  Kind kind_;
  double exponent_;
};

// The coordinate on a positive `side`, given a model of its logarithm.
TaylorModel coordinate(TaylorAlgebra& algebra, const TaylorModel& logarithm, const Interval& side);

TaylorModel subtract(TaylorAlgebra& algebra, const TaylorModel& a, const TaylorModel& b);
TaylorModel multiply(TaylorAlgebra& algebra, const TaylorModel& a, const TaylorModel& b);
TaylorModel divide(TaylorAlgebra& algebra, const TaylorModel& a, const TaylorModel& b);

// Gives `result` its logarithm. Its size must be `factor` times that of `a`, to within `share` of
// that product plus `floor`.
TaylorModel as_multiple(TaylorAlgebra& algebra, TaylorModel result, const TaylorModel& a,
                        double factor, double share, double floor);

// (a - b) / |b|, if both have logarithms and the same sign.
std::optional<TaylorModel> relative_difference(TaylorAlgebra& algebra, const TaylorModel& a,
                                               const TaylorModel& b);

}  // namespace widenet::logarithms
