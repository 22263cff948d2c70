// What the verifier knows about each function of one variable, the activations among them.
#pragma once

#include <functional>
#include <string_view>

#include "verify/series.hpp"

namespace widenet {

struct Function {
  std::function<Interval(const Interval&)> range;
  std::function<Series(const Window&)> expand;
  // Whether it is defined on all of an interval.
  std::function<bool(const Interval&)> covers = [](const Interval&) { return true; };

  // For an activation: the kernel is within this many epsilons of the larger of 1 and the value,
  double kernel_error = 4;
  // and its results stay in this interval.
  Interval kernel_limits = Interval::whole();

  // Throws std::invalid_argument for an unknown name.
  static const Function& named(std::string_view name);
  // x^exponent for x >= 0, or x > 0 if the exponent is negative.
  static Function power(double exponent);
};

}  // namespace widenet
