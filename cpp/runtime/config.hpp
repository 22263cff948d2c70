// How this copy of the core was compiled.
#pragma once

namespace widenet {

const char* eigen_version();
const char* compiler();
int vector_bits();

}  // namespace widenet
