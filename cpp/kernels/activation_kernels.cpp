#include "kernels/activation_kernels.hpp"

#include <stdexcept>
#include <string>

#include "kernels/activations.hpp"
#include "kernels/layers.hpp"
#include "kernels/shallow_kernel.hpp"
#include "kernels/softmax.hpp"

namespace widenet {
namespace {

template <class Function>
constexpr bool kCurved = requires(Pack<double> z) { Function::curvature(z); };

template <int Order, class Function, class P>
WIDENET_INLINE P derivative([[maybe_unused]] const P& z) {
  if constexpr (Order == 0) {
    return Function::value(z);
  } else if constexpr (Order == 1) {
    return Function::slope(z);
  } else if constexpr (kCurved<Function>) {
    return Function::curvature(z);
  } else {
    return P(0);
  }
}

template <class T, class Function, int Order>
void map(const T* from, T* to, Index count) {
  in_groups<kInterleave>(ceil_div(count, kLanes<T>), [&](Index vector, auto parts) {
    const auto z = Pack<T, parts>::load(from + vector * kLanes<T>);
    derivative<Order, Function>(z).store(to + vector * kLanes<T>);
  });
}

template <class T, class Function>
void jet(T* z, T* slopes, T* curvatures, Index count) {
  in_groups<kInterleave / 2>(ceil_div(count, kLanes<T>), [&](Index vector, auto parts) {
    const Index first = vector * kLanes<T>;
    const auto argument = Pack<T, parts>::load(z + first);
    const auto value = Function::value(argument), slope = Function::slope(argument);
    derivative<2, Function>(argument).store(curvatures + first);
    slope.store(slopes + first);
    value.store(z + first);
  });
}

template <class T, class... Functions>
constexpr auto compile(std::tuple<Functions...>) {
  return std::array{Activation<T>{Functions::name, map<T, Functions, 0>, map<T, Functions, 1>,
                                  map<T, Functions, 2>, jet<T, Functions>,
                                  ShallowKernel<T, Functions>::run, !kCurved<Functions>}...,
                    Activation<T>{"softmax", nullptr, nullptr, nullptr, nullptr, nullptr, false}};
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
void Activation<T>::apply(RowSpan<T> z, Index width) const {
  if (is_identity() || width == 0) return;
  if (is_softmax()) {
    softmax(z, width);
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
