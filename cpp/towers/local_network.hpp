// What the networks that look only near each point have in common.
#pragma once

#include <cmath>
#include <limits>
#include <vector>

#include "runtime/buffer.hpp"
#include "runtime/parallel.hpp"

namespace widenet {

inline double sigmoid(double z) { return 1 / (1 + std::exp(-z)); }

// Clamps x, and sends NaN to `low`, so that the result is safe to use as an index.
inline double clamp_index(double x, double low, double high) {
  const double raised = x > low ? x : low;
  return raised < high ? raised : high;
}

// Points are handled in batches, one coordinate at a time, so that the loops vectorise and the
// table look-ups of different points overlap.
inline constexpr Index kBatch = 128;

// `Form` has a Scalar type, a Scratch type for each thread, cost() in nanoseconds a point, and
//   template <bool Jacobian> void run(Rows<const double> columns, Scalar* out, Scratch&) const
// where columns[i] holds coordinate i of columns.count points. It adds its results to `out`,
// which starts at zero, and need not care what it gives for NaN.
template <class Form, bool Jacobian>
void evaluate_locally(const Form& form, const MatrixView& points, void* out, Index outputs) {
  using T = typename Form::Scalar;
  struct alignas(kCacheLine) Scratch {
    Buffer<double> columns;
    typename Form::Scratch own;
  };
  const Index d = points.cols;
  const double cost = form.cost() * static_cast<double>(Jacobian ? d : 1);
  const int threads = threads_for(cost * static_cast<double>(points.rows));
  const Index task_size = (static_cast<Index>(2e4 / cost) / kBatch + 1) * kBatch;
  std::vector<Scratch> scratch(threads);
  parallel_for(ceil_div(points.rows, task_size), threads, [&](Index task, int thread) {
    const Range rows = Range{0, points.rows}.piece(task, task_size);
    for (Index b = 0; b < ceil_div(rows.count, kBatch); ++b) {
      const Range batch = rows.piece(b, kBatch);
      double* const x = scratch[thread].columns.reserve(d * batch.count);
      points.transposed().copy({0, d}, batch, x, batch.count);
      std::int64_t has_nan = 0;
      for (Index i = 0; i < d * batch.count; ++i) {
        x[i] = static_cast<T>(x[i]);
        has_nan |= x[i] != x[i];
      }
      T* const results = static_cast<T*>(out) + batch.first * outputs;
      std::fill_n(results, batch.count * outputs, T{0});
      form.template run<Jacobian>({x, batch.count, batch.count}, results, scratch[thread].own);
      for (Index i = 0; has_nan && i < d * batch.count; ++i) {
        if (x[i] == x[i]) continue;
        std::fill_n(results + i % batch.count * outputs, outputs, static_cast<T>(x[i]));
      }
    }
  });
}

template <class Form>
class LocalNetwork final : public Network {
  struct Jacobian final : Evaluator {
    explicit Jacobian(const LocalNetwork& network)
        : Evaluator(network.dtype, network.inputs, network.outputs * network.inputs),
          form(network.form_) {}
    void evaluate(const MatrixView& points, void* out) const override {
      evaluate_locally<Form, true>(form, points, out, outputs);
    }
    const Form& form;
  };

 public:
  LocalNetwork(Index input_count, Index output_count, Form form)
      : Network(kDtypeOf<typename Form::Scalar>, input_count, output_count),
        form_(std::move(form)) {}

  void evaluate(const MatrixView& points, void* out) const override {
    evaluate_locally<Form, false>(form_, points, out, outputs);
  }
  std::shared_ptr<Evaluator> jacobian() const override { return std::make_shared<Jacobian>(*this); }

 private:
  Form form_;
};

// Builds the network for Form<T>(arguments...), where T is the type that `dtype` names.
template <template <class> class Form, class... Arguments>
std::shared_ptr<Network> make_local(Dtype dtype, Index inputs, Index outputs,
                                    const Arguments&... arguments) {
  return with_type(dtype, [&]<class T>(T) -> std::shared_ptr<Network> {
    return std::make_shared<LocalNetwork<Form<T>>>(inputs, outputs, Form<T>(arguments...));
  });
}

}  // namespace widenet
