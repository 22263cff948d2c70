// A module of its own, with no wide instructions, that says which of the others can run here.
#include <pybind11/pybind11.h>

PYBIND11_MODULE(_cpu, module) {
  pybind11::list levels;
  levels.append("baseline");
#ifdef WIDENET_X86_LEVELS
  // These also check that the operating system saves the wide registers.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    levels.append("avx2");
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
      levels.append("avx512");
    }
  }
#endif
  module.attr("LEVELS") = pybind11::tuple(levels);
}
