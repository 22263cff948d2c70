#include "bindings/common.hpp"
#include "runtime/parallel.hpp"
#include "verify/search.hpp"

namespace widenet::bindings {
namespace {

using Doubles = Contiguous<double>;
using Pairs = std::vector<std::pair<double, double>>;

std::vector<Interval> to_box(const Pairs& pairs) {
  std::vector<Interval> box;
  for (const auto& [low, high] : pairs) box.emplace_back(low, high);
  return box;
}

GridTable grid_table(const std::vector<Doubles>& nodes, const py::array& values) {
  GridTable table{{}, to_vector(Doubles(values)), view(values).cols, dtype_of(values.dtype())};
  for (const Doubles& axis : nodes) table.nodes.push_back(to_vector(axis));
  return table;
}

// Returns the (n, outputs, 2) bounds at (n, inputs) points. NaN marks "perhaps undefined".
py::array_t<double> at_points(const Subject& subject, const Doubles& points) {
  if (view(points).cols != subject.inputs) throw py::value_error("the points have the wrong width");
  const Index n = points.shape(0), d = subject.inputs;
  py::array_t<double> bounds({n, subject.outputs, Index{2}});
  without_gil([&, x = points.data(), out = bounds.mutable_data()]() mutable {
    const Monomials constants(d, 0);
    Algebra algebra(constants);
    parallel_for(n, 1, [&](Index p, int) {
      const std::vector<Interval> box(x + p * d, x + (p + 1) * d);
      for (const Model& model : subject.enclose(algebra, algebra.start(box))) {
        *out++ = model.defined ? model.range.lo : NAN;
        *out++ = model.defined ? model.range.hi : NAN;
      }
    });
  });
  return bounds;
}

// The models on one box, in full, so that tests can check them in exact arithmetic.
py::dict models(const Subject& subject, const Pairs& box, int order) {
  if (std::ssize(box) != subject.inputs) throw py::value_error("the box has the wrong width");
  const Monomials monomials(subject.inputs, order);
  Algebra algebra(monomials);
  const auto describe = [&](std::span<const Model> all) {
    py::list list;
    for (const Model& m : all) {
      const std::vector<double> terms(m.terms, m.terms + monomials.up_to(m.degree));
      list.append(py::make_tuple(terms, m.slack, m.range.lo, m.range.hi, m.defined));
    }
    return list;
  };
  const auto x = algebra.start(to_box(box));
  using namespace py::literals;
  return py::dict("inputs"_a = describe(x), "outputs"_a = describe(subject.enclose(algebra, x)),
                  "parents"_a = monomials.parent, "variables"_a = monomials.last);
}

void register_subjects(py::module_& module) {
  py::classh<Subject>(module, "Subject").def("at_points", at_points).def("models", models);
  module.def("layered_subject", layered_subject);
  module.def("hats_subject",
             [](const std::vector<Doubles>& nodes, const py::array& values, bool extends) {
               return hats_subject(grid_table(nodes, values), extends);
             });
  module.def("towers_subject", [](const std::vector<Doubles>& nodes, const py::array& values,
                                  const std::vector<double>& steepness) {
    return towers_subject(grid_table(nodes, values), steepness);
  });
  module.def(
      "formula_subject",
      [](Index inputs,
         const std::vector<std::tuple<std::string, std::vector<Index>, double>>& steps,
         const std::vector<Index>& results, const std::vector<std::shared_ptr<Subject>>& networks) {
        std::vector<Step> program;
        for (const auto& [operation, operands, value] : steps)
          program.push_back({operation, operands, value});
        return formula_subject(inputs, program, results, networks);
      });
}

}  // namespace

void register_verify(py::module_& module) {
  register_subjects(module);
  py::classh<Search>(module, "Search")
      .def(py::init([](std::shared_ptr<Evaluator> evaluator, std::shared_ptr<Subject> network,
                       std::shared_ptr<Subject> formula, const Pairs& domain,
                       const std::vector<double>& tolerances, int order) {
        const Problem problem{evaluator, network, formula, to_box(domain), tolerances, order};
        return result_without_gil([&] { return std::make_unique<Search>(problem); });
      }))
      .def("sample",
           [](Search& self, const Doubles& points) {
             without_gil([&, x = to_vector(points)] { self.sample(x); });
           })
      .def("advance",
           [](Search& self, std::uint32_t boxes, double enough) {
             without_gil([&] { self.advance(boxes, std::max(enough, 0.0)); });
           })
      .def("forecast",
           [](Search& self, int descents) {
             return result_without_gil([&] { return self.forecast(descents); });
           })
      .def("bounds",
           [](const Search& self) {
             Pairs pairs;
             for (const Interval& bounds : self.bounds()) pairs.emplace_back(bounds.lo, bounds.hi);
             return pairs;
           })
      .def_property_readonly("urgency", &Search::urgency)
      .def_property_readonly("most_urgent_point", &Search::most_urgent_point)
      .def_property_readonly("obstacle",
                             [](const Search& self) {
                               constexpr const char* names[] = {"", "undefined", "rounding",
                                                                "resolution"};
                               return names[static_cast<int>(self.obstacle)];
                             })
      .def_readonly("obstacle_point", &Search::obstacle_point)
      .def_readonly("inspected", &Search::inspected)
      .def_readonly("seen", &Search::seen)
      .def_readonly("witness", &Search::witness)
      .def_readonly("refuted", &Search::refuted);
}

}  // namespace widenet::bindings
