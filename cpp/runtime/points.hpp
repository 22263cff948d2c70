// Checks on batches of points.
#pragma once

#include <span>

#include "runtime/evaluator.hpp"

namespace widenet {

// The first row with a coordinate below `low` or above `high`, or -1. NaN counts as inside.
Index first_outside(const MatrixView& points, std::span<const double> low,
                    std::span<const double> high);

}  // namespace widenet
