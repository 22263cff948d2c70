#include "analysis/boolean.hpp"
#include "bindings/common.hpp"
#include "runtime/parallel.hpp"

namespace widenet::bindings {

void register_analysis(py::module_& module) {
  module.def(
      "sample_boolean_functions", [](const std::vector<Index>& sizes, double weight_variance,
                                     double bias_variance, Index samples, std::uint64_t seed) {
        const RandomNetworks networks{sizes, weight_variance, bias_variance, seed};
        py::array_t<std::uint8_t> tables({samples, networks.table_bytes()});
        without_gil(
            [&, out = tables.mutable_data()] { sample_boolean_functions(networks, samples, out); });
        return tables;
      });
  module.def("lempel_ziv", [](const Contiguous<bool>& strings) {
    const Index count = strings.shape(0), length = strings.shape(1);
    py::array_t<Index> phrases(count);
    without_gil([&, bits = strings.data(), out = phrases.mutable_data()] {
      parallel_ranges(count, static_cast<double>(length * length) / 8, [&](Range rows) {
        for (Index i = rows.first; i < rows.first + rows.count; ++i)
          out[i] = lempel_ziv(bits + i * length, length);
      });
    });
    return phrases;
  });
}

}  // namespace widenet::bindings
