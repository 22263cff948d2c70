// Each activation, compiled into the loops that layers call.
//
// Every loop reads whole vectors, so its input must be readable up to the end of the last one.
#pragma once

#include <string_view>

#include "runtime/buffer.hpp"

namespace widenet {

template <class T>
struct Activation {
  // Writes f(from[i]) to to[i], for `count` rounded up to whole vectors. The two may be the same.
  using Map = void (*)(const T* from, T* to, Index count);
  // For each row r: sums[r][0] = start + the sum over j < count of weights[j] f(z[r][j]).
  using Dot = void (*)(Rows<const T> z, const T* weights, Index count, T start, Rows<T> sums);

  std::string_view name;
  // All null for softmax, which is not elementwise.
  Map value;
  Map slope;
  Dot dot;

  bool is_identity() const { return name == "identity"; }
  bool is_softmax() const { return value == nullptr; }

  // Throws std::invalid_argument for an unknown name.
  static const Activation& named(std::string_view name);

  // Replaces the first `width` entries of each row by their activations.
  void apply(Rows<T> z, Index width) const;
};

}  // namespace widenet
