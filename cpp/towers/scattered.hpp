// Structured networks whose parts sit anywhere. Each keeps its own copy of its arguments.
#pragma once

#include <memory>
#include <vector>

#include "runtime/evaluator.hpp"

namespace widenet {

// One tower on each box. `lower` and `upper` are (boxes, d) and `heights` is (boxes, outputs).
// The sigmoids of axis i have steepness[i].
std::shared_ptr<Network> make_box_towers(const MatrixView& lower, const MatrixView& upper,
                                         const MatrixView& heights,
                                         const std::vector<double>& steepness, Dtype dtype);

// The ReLU network through the points: level before the first knot, and straight after the last.
// `knots` is (count, 1) and increasing, and `values` is (count, outputs).
std::shared_ptr<Network> make_interpolant(const MatrixView& knots, const MatrixView& values,
                                          Dtype dtype);

}  // namespace widenet
