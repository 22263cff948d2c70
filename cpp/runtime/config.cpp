#include "runtime/config.hpp"

#include "kernels/pack.hpp"

namespace widenet {

const char* eigen_version() { return EIGEN_VERSION_STRING; }
const char* compiler() { return WIDENET_COMPILER; }
int vector_bits() { return 8 * sizeof(Packet<float>); }

}  // namespace widenet
