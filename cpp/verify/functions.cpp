#include "verify/functions.hpp"

#include <map>
#include <stdexcept>
#include <string>

#include "verify/ranges.hpp"

namespace widenet {
namespace {

constexpr Interval kPositive{0, kInfinity};

Interval clamped(const Interval& x, double low, double high) {
  return {std::clamp(x.lo, low, high), std::clamp(x.hi, low, high)};
}

Function activation(Function f, double kernel_error, const Interval& kernel_limits) {
  f.kernel_error = kernel_error;
  f.kernel_limits = kernel_limits;
  return f;
}

Function bend(std::function<Interval(const Interval&)> range, double left) {
  return {std::move(range), [left](const Window& w) { return series::bend(w, left, 1); }};
}

std::map<std::string_view, Function> all_functions() {
  using X = const Interval&;
  constexpr double kLeak = 0.01;
  const auto relu = [](X x) { return clamped(x, 0, kInfinity); };
  const auto leaky = [=](X x) { return relu(x) + kLeak * clamped(x, -kInfinity, 0); };
  const auto step = [](X x) { return Interval(x.lo >= 0, x.hi >= 0); };
  const auto gaussian = [](X x) { return ranges::exp(-square(x)); };
  return {
      {"identity", activation(bend([](X x) { return x; }, 1), 0, Interval::whole())},
      {"relu", activation(bend(relu, 0), 0, kPositive)},
      {"leaky_relu", bend(leaky, kLeak)},
      {"relu2", activation({[=](X x) { return square(relu(x)); }, series::relu2}, 1, kPositive)},
      {"square", activation({square, series::square}, 1, kPositive)},
      {"step", activation({step, [](const Window&) { return Series::none(); }}, 0, {0, 1})},
      {"clip01", activation({[](X x) { return clamped(x, 0, 1); }, series::clip01}, 0, {0, 1})},
      {"sigmoid", activation({ranges::sigmoid, series::sigmoid}, 4, {0, 1})},
      {"tanh", activation({ranges::tanh, series::tanh}, 4, {-1, 1})},
      {"softplus", activation({ranges::softplus, series::softplus}, 4, kPositive)},
      {"gaussian", activation({gaussian, series::gaussian}, 4, kPositive)},
      {"exp", activation({ranges::exp, series::exp}, 4, kPositive)},
      {"gelu", {ranges::gelu, series::gelu}},
      {"silu", {ranges::silu, series::silu}},
      {"sin", {ranges::sin, series::sin}},
      {"cos", {ranges::cos, series::cos}},
      {"atan", {ranges::atan, series::atan}},
      {"erf", {ranges::erf, series::erf}},
      {"expm1", {ranges::expm1, series::expm1}},
      {"abs", bend([](X x) { return Interval(x.mignitude(), x.magnitude()); }, -1)},
      {"log", {ranges::log, series::log, [](X x) { return x.lo > 0; }}},
      {"log1p", {ranges::log1p, series::log1p, [](X x) { return x.lo > -1; }}},
      {"reciprocal",
       {[](X x) { return 1 / x; }, series::reciprocal, [](X x) { return x.mignitude() > 0; }}},
  };
}

}  // namespace

const Function& Function::named(std::string_view name) {
  static const auto functions = all_functions();
  const auto found = functions.find(name);
  if (found == functions.end())
    throw std::invalid_argument("unknown function " + std::string(name));
  return found->second;
}

Function Function::power(double exponent) {
  return {[=](const Interval& x) { return ranges::power(x, exponent); },
          [=](const Window& w) { return series::power(w, exponent); },
          [=](const Interval& x) { return exponent > 0 ? x.lo >= 0 : x.lo > 0; }};
}

}  // namespace widenet
