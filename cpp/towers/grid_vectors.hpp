// Places on a grid axis, a vector of points at a time. Indices are whole numbers held in doubles.
#pragma once

#include "kernels/elementary.hpp"
#include "towers/grid.hpp"
#include "towers/local_network.hpp"

namespace widenet {

// The whole number nearest to x's position in cells, less `shift`, kept from `first` to `last`.
WIDENET_INLINE Doubles nearest_index(const Axis& axis, const Doubles& x, double shift, int first,
                                     int last) {
  const Doubles position = madd(x - axis.low, axis.inverse_step, -shift);
  return clamp(position, first, last) + kRounder<double> - kRounder<double>;
}

// The same bits as Axis::node, for j below axis.cells.
template <class T>
WIDENET_INLINE Doubles inner_node(const Axis& axis, const Doubles& j) {
  return round_to<T>(axis.low + j * axis.step);
}

// Sample numbers start from this, which keeps them readable in the low bits of the double.
inline constexpr double kFirstSample = kRounder<double>;

inline Index sample_number(double sample) {
  return static_cast<std::uint32_t>(std::bit_cast<std::uint64_t>(sample));
}

template <class T>
WIDENET_INLINE void prefetch_group(const T* values, Index outputs, const double* samples) {
  WIDENET_UNROLL
  for (Index p = 0; p < kGroup; ++p) simd::prefetch(values + sample_number(samples[p]) * outputs);
}

}  // namespace widenet
