// Tightens the range of one Taylor model, by branch and bound on its polynomial alone.
//
// A model often follows an error over several of its waves, where the sum of its coefficients'
// sizes is many times its range. Halving the polynomial costs far less than new models would.
#pragma once

#include "verify/taylor.hpp"

namespace widenet {

// Returns an interval that holds the model's values. It tries to bring the interval's `urgency`
// down to `enough`, and gives up once it is sure to stay above 1. For speed, each degree may
// loosen it by a `negligible` amount.
Interval subdivided_range(TaylorAlgebra& algebra, const TaylorModel& model,
                          const std::function<double(const Interval&)>& urgency, double enough,
                          double negligible);

}  // namespace widenet
