// The functions of one variable that networks and traced formulas may use.
#pragma once

#include <string_view>

#include "enclosures/function.hpp"

namespace widenet {

// Throws std::invalid_argument for an unknown name.
const Function& function_named(std::string_view name);
// x^exponent for x >= 0, or x > 0 if the exponent is negative.
Function power_function(double exponent);

}  // namespace widenet
