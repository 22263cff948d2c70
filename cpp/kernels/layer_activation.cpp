#include "kernels/layer_activation.hpp"

#include <span>
#include <stdexcept>

#include "kernels/pack.hpp"

namespace widenet {
namespace {

// Arguments are gathered this many at a time, which stays in the first-level cache.
constexpr Index kGathered = 384;

Index end_of(Range range) { return range.first + range.count; }

// The runs from the first that reaches past `neuron`.
std::span<const Range> runs_from(std::span<const Range> runs, Index neuron) {
  return {std::ranges::upper_bound(runs, neuron, {}, end_of), runs.end()};
}

template <class T>
void map_scattered(typename Activation<T>::Map map, RowSpan<const T> z, T* to,
                   std::span<const Index> neurons, Index first_neuron) {
  alignas(kCacheLine) T gathered[kGathered + kLanes<T>];
  for (Index first = 0; first < std::ssize(neurons); first += kGathered) {
    const auto some = neurons.subspan(first, std::min(kGathered, std::ssize(neurons) - first));
    const Index together = kGathered / std::ssize(some);
    for (Index row = 0; row < z.count; row += together) {
      const Index rows = std::min(together, z.count - row), count = rows * std::ssize(some);
      const auto for_each_place = [&](auto&& body) {
        T* slot = gathered;
        // The longer loop goes inside.
        if (std::ssize(some) > rows) {
          for (Index r = row; r < row + rows; ++r) {
            for (const Index neuron : some) body(r * z.stride + neuron - first_neuron, *slot++);
          }
          return;
        }
        for (const Index neuron : some) {
          const Index top = row * z.stride + neuron - first_neuron;
          for (Index r = 0; r < rows; ++r) body(top + r * z.stride, *slot++);
        }
      };
      Pack<T>(1).store(gathered + count);
      for_each_place([&](Index place, T& slot) { slot = z.data[place]; });
      map(gathered, gathered, count);
      for_each_place([&](Index place, T& slot) { to[place] = slot; });
    }
  }
}

}  // namespace

template <class T>
LayerActivation<T>::LayerActivation(const ActivationNames& names, Index width) {
  for (const auto& name : names.names) groups_.push_back({Activation<T>::named(name), {}, {}});
  const auto& choices = names.choices;
  const auto is_unknown = [&](std::uint8_t choice) { return choice >= groups_.size(); };
  if (groups_.empty() || std::ssize(choices) != (is_mixed() ? width : 0) ||
      std::ranges::any_of(choices, is_unknown)) {
    throw std::invalid_argument("a layer needs one activation, or one for each neuron");
  }
  is_identity_ = !is_mixed() && groups_.front().function.is_identity();
  if (!is_mixed()) return;
  if (std::ranges::any_of(groups_, [](const Group& g) { return g.function.is_softmax(); })) {
    throw std::invalid_argument("softmax cannot be mixed with other activations");
  }
  for (Index first = 0; first < width; first += kLanes<T>) {
    const Index count = std::min(kLanes<T>, width - first);
    if (std::ranges::count(std::span(choices).subspan(first, count), choices[first]) == kLanes<T>) {
      auto& runs = groups_[choices[first]].runs;
      if (runs.empty() || end_of(runs.back()) != first) runs.push_back({first, 0});
      runs.back().count += count;
    } else {
      for (Index j = first; j < first + count; ++j) groups_[choices[j]].scattered.push_back(j);
    }
  }
}

template <class T>
bool LayerActivation<T>::is_piecewise_linear() const {
  return std::ranges::all_of(groups_, [](const Group& g) { return g.function.piecewise_linear; });
}

template <class T>
void LayerActivation<T>::apply(RowSpan<T> z, Range neurons) const {
  if (is_mixed()) return map(&Activation<T>::value, z, z.data, neurons);
  if (!is_identity_) groups_.front().function.apply(z, neurons.count);
}

template <class T>
void LayerActivation<T>::map(Formula formula, RowSpan<const T> z, T* to, Range neurons) const {
  const auto map_columns = [&](typename Activation<T>::Map loop, Index first, Index count) {
    for (Index r = 0; r < z.count; ++r) loop(z[r] + first, to + r * z.stride + first, count);
  };
  if (!is_mixed()) {
    const auto loop = groups_.front().function.*formula;
    if (z.stride > round_up(neurons.count, kLanes<T>)) return map_columns(loop, 0, neurons.count);
    return loop(z.data, to, z.count * z.stride);
  }
  for (const auto& [function, runs, scattered] : groups_) {
    if (formula == &Activation<T>::value && z.data == to && function.is_identity()) continue;
    for (const Range run : runs_from(runs, neurons.first)) {
      if (run.first >= end_of(neurons)) break;
      const Index first = std::max(run.first, neurons.first);
      map_columns(function.*formula, first - neurons.first,
                  std::min(end_of(run), end_of(neurons)) - first);
    }
    map_scattered<T>(function.*formula, z, to,
                     {std::ranges::lower_bound(scattered, neurons.first),
                      std::ranges::lower_bound(scattered, end_of(neurons))},
                     neurons.first);
  }
}

template <class T>
void LayerActivation<T>::apply_with_derivatives(RowSpan<T> z, Index width, T* slopes,
                                                T* curvatures) const {
  if (!is_mixed())
    return groups_.front().function.jet(z.data, slopes, curvatures, z.count * z.stride);
  map(&Activation<T>::slope, z, slopes, {0, width});
  map(&Activation<T>::curvature, z, curvatures, {0, width});
  apply(z, {0, width});
}

template <class T>
LayerActivation<T> LayerActivation<T>::with_values(Formula formula) const {
  LayerActivation result = *this;
  result.is_identity_ = false;
  for (Group& group : result.groups_) {
    group.function = {"derivative", group.function.*formula, nullptr, nullptr, nullptr, nullptr,
                      false};
  }
  return result;
}

template class LayerActivation<float>;
template class LayerActivation<double>;

}  // namespace widenet
