#include <optional>

#include "bindings/common.hpp"
#include "fitting/gauss_newton.hpp"
#include "fitting/knots.hpp"
#include "fitting/streaming_qr.hpp"
#include "fitting/trainer.hpp"

namespace widenet::bindings {
namespace {

using Doubles = Contiguous<double>;
using Indices = Contiguous<std::int64_t>;

const double* entries(const Doubles& array, Index size) {
  return static_cast<const double*>(contiguous_data(array, Dtype::float64, size));
}

// A new array, which `write` fills without the GIL.
py::array_t<double> filled(const std::vector<Index>& shape,
                           const std::function<void(double*)>& write) {
  py::array_t<double> array(shape);
  without_gil([&, out = array.mutable_data()] { write(out); });
  return array;
}

using Tangents = std::optional<py::array>;

WeightedRows rows_of(const py::array& points, const py::array& targets, const py::array& scales,
                     const Tangents& tangents) {
  const MatrixView x = view(points), none = MatrixView::row_major<double>(nullptr, 0, x.cols);
  return {x, view(targets), view(scales), tangents ? view(*tangents) : none};
}

void register_qr(py::module_& module) {
  py::classh<StreamingQR>(module, "StreamingQR")
      .def(py::init([](std::uint32_t unknowns, std::uint32_t outputs) {
        if (unknowns == 0 || std::max(unknowns, outputs) > 1 << 24) throw py::value_error("size");
        return std::make_unique<StreamingQR>(unknowns, outputs);
      }))
      .def_static("from_matrix",
                  [](const Doubles& matrix, std::uint32_t outputs) {
                    const Index size = view(matrix).rows;
                    if (outputs >= size) throw py::value_error("size");
                    auto qr = std::make_unique<StreamingQR>(size - outputs, outputs);
                    qr->assign(entries(matrix, size * size));
                    return qr;
                  })
      .def_readonly("outputs", &StreamingQR::outputs)
      .def("merge", [](StreamingQR& self,
                       const StreamingQR& other) { without_gil([&] { self.merge(other); }); })
      .def("copy", [](const StreamingQR& self) { return std::make_unique<StreamingQR>(self); })
      .def(
          "add_features",
          [](StreamingQR& self, const py::array& points, const py::array& targets,
             const py::array& scales, const py::array& hidden, const std::string& activation,
             const Tangents& tangents) {
            const WeightedRows table = rows_of(points, targets, scales, tangents);
            without_gil([&, w = view(hidden)] { self.add_features(table, w, activation); });
          },
          py::arg(), py::arg(), py::arg(), py::arg(), py::arg(), py::arg("tangents") = py::none())
      .def("add_diagonal",
           [](StreamingQR& self, const Doubles& diagonal) {
             without_gil([&, d = entries(diagonal, self.unknowns)] { self.add_diagonal(d); });
           })
      .def("matrix",
           [](const StreamingQR& self) {
             const Index size = self.unknowns + self.outputs;
             return filled({size, size}, [&](double* out) { self.copy(out); });
           })
      .def("solve",
           [](const StreamingQR& self, Index size) {
             return filled({size, self.outputs}, [&](double* out) { self.solve(size, out); });
           })
      .def("inverse", [](const StreamingQR& self) {
        return filled({self.unknowns, self.unknowns}, [&](double* out) { self.invert(out); });
      });
}

using Layers = std::vector<std::pair<py::array, ActivationNames>>;

LayerStack stack_of(const WeightedRows& table, const Layers& layers) {
  std::vector<LayerView> views;
  for (const auto& [weights, activation] : layers) views.push_back({view(weights), activation});
  return {table.points.cols, views};
}

void register_gauss_newton(py::module_& module) {
  py::classh<GaussNewton>(module, "GaussNewton")
      .def(py::init([](const py::array& points, const py::array& scales, const Layers& layers,
                       const py::array& readout, const Indices& free_weights,
                       std::optional<double> ridge, const Tangents& tangents) {
        const WeightedRows table = rows_of(points, scales, scales, tangents);
        const LayerStack stack = stack_of(table, layers);
        return result_without_gil([&, v = view(readout), places = to_vector(free_weights)] {
          return std::make_unique<GaussNewton>(stack, table, v, places, ridge);
        });
      }))
      .def("merge", [](GaussNewton& self,
                       const GaussNewton& other) { without_gil([&] { self.merge(other); }); })
      .def("diagonal",
           [](const GaussNewton& self) {
             return filled({self.size}, [&](double* out) { self.write_diagonal(out); });
           })
      .def("corner",
           [](const GaussNewton& self, Index count) {
             return filled({count, count}, [&](double* out) { self.write_corner(count, out); });
           })
      .def("factor",
           [](GaussNewton& self, const Doubles& damping) {
             return result_without_gil(
                 [&, d = entries(damping, self.size)] { return self.factor(d); });
           })
      .def("solve", [](const GaussNewton& self, const Doubles& rhs) {
        return filled({self.size},
                      [&, b = entries(rhs, self.size)](double* out) { self.solve(b, out); });
      });
  module.def(
      "descent", [](const py::array& points, const py::array& residuals, const py::array& scales,
                    const Layers& layers, const py::array& readout, const Tangents& tangents) {
        const WeightedRows table = rows_of(points, residuals, scales, tangents);
        const LayerStack stack = stack_of(table, layers);
        return filled({stack.size},
                      [&, v = view(readout)](double* out) { write_descent(stack, table, v, out); });
      });
  module.def("forward",
             [](const py::array& points, const Layers& layers, const Tangents& tangents) {
               const WeightedRows table = rows_of(points, points, points, tangents);
               const LayerStack stack = stack_of(table, layers);
               py::array_t<double> rates({table.tangents.rows, stack.width() + 1});
               const auto values = filled({table.points.rows, stack.width() + 1},
                                          [&, of_tangents = rates.mutable_data()](double* out) {
                                            write_forward(stack, table, out, of_tangents);
                                          });
               return py::make_tuple(values, rates);
             });
}

void register_trainer(py::module_& module) {
  py::classh<Trainer>(module, "Trainer")
      .def(py::init(
          [](const std::vector<Index>& sizes, const std::vector<ActivationNames>& activations,
             const py::dtype& dtype) { return make_trainer(sizes, activations, dtype_of(dtype)); }))
      .def("set_parameters",
           [](Trainer& self, const Doubles& from) {
             self.set_parameters(entries(from, self.size()));
           })
      .def("parameters",
           [](Trainer& self) {
             return filled({self.size()}, [&](double* out) { self.get_parameters(out); });
           })
      .def("loss",
           [](Trainer& self, const py::array& x, const py::array& y) {
             return result_without_gil(
                 [&, a = view(x), b = view(y)] { return self.loss(a, b, nullptr); });
           })
      .def("loss_and_gradient",
           [](Trainer& self, const py::array& x, const py::array& y) {
             double loss = 0;
             const auto gradient = filled(
                 {self.size()},
                 [&, a = view(x), b = view(y)](double* out) { loss = self.loss(a, b, out); });
             return py::make_tuple(loss, gradient);
           })
      .def("adam_epoch", [](Trainer& self, const py::array& x, const py::array& y,
                            const Indices& order, Index batch, double rate) {
        return result_without_gil([&, a = view(x), b = view(y), rows = to_vector(order)] {
          return self.adam_epoch(a, b, rows, batch, rate);
        });
      });
}

}  // namespace

void register_fitting(py::module_& module) {
  register_qr(module);
  register_gauss_newton(module);
  register_trainer(module);
  module.def("choose_knots", [](const Doubles& x, const Doubles& y) {
    const RowSpan<const double> values{y.data(), y.shape(1), y.shape(0)};
    return to_array(result_without_gil(
        [&, knots = entries(x, values.count)] { return choose_knots(knots, values); }));
  });
}

}  // namespace widenet::bindings
