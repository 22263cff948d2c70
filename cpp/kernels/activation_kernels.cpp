#include "kernels/activation_kernels.hpp"

#include <stdexcept>
#include <string>

#include "kernels/activations.hpp"
#include "kernels/layers.hpp"
#include "kernels/shallow_kernel.hpp"

namespace widenet {
namespace {

template <class T, class Function, bool Slope>
void map(const T* from, T* to, Index count) {
  in_groups<kInterleave>(ceil_div(count, kLanes<T>), [&](Index vector, auto parts) {
    const auto z = Pack<T, parts>::load(from + vector * kLanes<T>);
    (Slope ? Function::slope(z) : Function::value(z)).store(to + vector * kLanes<T>);
  });
}

template <class T>
void softmax(T* z, Index width) {
  using P = Pack<T>;
  constexpr Index lanes = kLanes<T>;
  const Index whole = width - width % lanes;
  // A NaN may be passed over here, but it reaches the total.
  P highest = z[0];
  for (Index j = 0; j < whole; j += lanes) highest = max(highest, P::load(z + j));
  T largest = simd::predux_max(highest.part[0]);
  for (Index j = whole; j < width; ++j) largest = std::max(largest, z[j]);

  const auto powers_at = [&](Index j) {
    const P logit = P::load(z + j);
    const P shifted = logit - P(largest);
    // The rounding error of that subtraction would cost the small probabilities several digits.
    const P moved = shifted - logit;
    const P lost = (logit - (shifted - moved)) - (P(largest) + moved);
    const P power = exponential(shifted);
    return madd(power, lost & (P(0) < power), power);
  };
  double sums[lanes] = {}, total = 0;
  for (Index j = 0; j < whole; j += lanes) {
    powers_at(j).store(z + j);
    for (Index i = 0; i < lanes; ++i) sums[i] += z[j + i];
  }
  for (Index i = 0; i < lanes && whole > 0; ++i) total += sums[i];
  if (whole < width) {  // The next row may follow at once, so this part is not stored whole.
    T last[lanes];
    powers_at(whole).store(last);
    for (Index j = whole; j < width; ++j) total += z[j] = last[j - whole];
  }
  for (Index j = 0; j < width; ++j) z[j] = static_cast<T>(z[j] / total);
}

template <class T, class... Functions>
constexpr auto compile(std::tuple<Functions...>) {
  return std::array{Activation<T>{Functions::name, map<T, Functions, false>,
                                  map<T, Functions, true>, ShallowKernel<T, Functions>::run}...,
                    Activation<T>{"softmax", nullptr, nullptr, nullptr}};
}

template <class T>
constexpr auto kActivations = compile<T>(ElementwiseActivations{});

}  // namespace

template <class T>
const Activation<T>& Activation<T>::named(std::string_view name) {
  for (const auto& activation : kActivations<T>) {
    if (activation.name == name) return activation;
  }
  throw std::invalid_argument("unknown activation " + std::string(name));
}

template <class T>
void Activation<T>::apply(Rows<T> z, Index width) const {
  if (is_identity() || width == 0) return;
  if (is_softmax()) {
    for (Index row = 0; row < z.count; ++row) softmax(z[row], width);
  } else if (z.stride <= round_up(width, kLanes<T>)) {
    value(z.data, z.data, z.count * z.stride);
  } else {
    for (Index row = 0; row < z.count; ++row) value(z[row], z[row], width);
  }
}

template struct Activation<float>;
template struct Activation<double>;

std::vector<std::string> activation_names() {
  std::vector<std::string> names;
  for (const auto& activation : kActivations<double>) names.emplace_back(activation.name);
  return names;
}

}  // namespace widenet
