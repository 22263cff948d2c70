// The Boolean functions of random networks, and their complexity.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/evaluator.hpp"

namespace widenet {

struct RandomNetworks {
  std::vector<Index> sizes;  // The inputs, each hidden layer of ReLUs, and then 1.
  double weight_variance;    // It is divided by the fan-in.
  double bias_variance;
  std::uint64_t seed;

  // Throws std::invalid_argument if the sizes are out of range.
  Index table_bytes() const;
};

// Writes each sample's truth table, first row in the highest bit. Sample i depends only on i and
// the seed.
void sample_boolean_functions(const RandomNetworks& networks, Index samples, std::uint8_t* out);

// The number of phrases, each the shortest block that has no earlier start. Overlaps count.
Index lempel_ziv(const bool* bits, Index length);

}  // namespace widenet
