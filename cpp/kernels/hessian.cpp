// Second derivatives of a layered network by its inputs: the choice of method, and the two special
// cases. second_order.cpp has the general one. Each computes a triangle and mirrors it.
#include "kernels/pack.hpp"
#include "kernels/typed_layer.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

// The shallow form stores a weight for each neuron and each entry of the triangles. It may take
// this many, which stay in cache, or this many times the network's own.
constexpr Index kMostShallowWeights = 1 << 17, kMostShallowGrowth = 4;

// A piecewise linear network has no curvature. A NaN in a point still shows.
template <class T>
class ZeroHessian final : public Evaluator {
 public:
  ZeroHessian(Index d, Index m) : Evaluator(kDtypeOf<T>, d, m * d * d) {}

  void evaluate(const MatrixView& points, void* out) const override {
    parallel_ranges(points.rows, static_cast<double>(outputs), [&](Range rows) {
      Buffer<T> memory;
      const RowSpan<T> x = memory.rows(rows.count, inputs);
      points.copy(rows, {0, inputs}, x.data, x.stride);
      const RowSpan<T> result = RowSpan<T>{static_cast<T*>(out), outputs, 0}.slice(rows);
      std::fill_n(result.data, rows.count * outputs, T{0});
      spread_nan<T>(x, inputs, result, outputs);
    });
  }
};

// The Hessian of V f(W x + b) + c is itself a shallow network. Its activation is f'', and its
// readout for output o and inputs i <= k is V[o][j] W[j][i] W[j][k].
template <class T>
class ShallowHessian final : public Evaluator {
 public:
  ShallowHessian(const TypedLayer<T>& hidden, const TypedLayer<T>& readout)
      : Evaluator(kDtypeOf<T>, hidden.inputs, readout.outputs * hidden.inputs * hidden.inputs),
        sources_(outputs) {
    const Index d = inputs, width = hidden.outputs, m = readout.outputs;
    const Buffer<T> w(width * d), v(m * width), products(m * d * (d + 1) / 2 * width);
    hidden.copy_weight(w.data());
    readout.copy_weight(v.data());
    Index entry = 0;
    for (Index o = 0; o < m; ++o) {
      for (Index i = 0; i < d; ++i) {
        for (Index k = i; k < d; ++k, ++entry) {
          sources_[(o * d + i) * d + k] = sources_[(o * d + k) * d + i] = entry;
          for (Index j = 0; j < width; ++j) {
            products.data()[entry * width + j] =
                v.data()[o * width + j] * w.data()[j * d + i] * w.data()[j * d + k];
          }
        }
      }
    }
    triangles_ = derivative_network<T>(hidden, &Activation<T>::curvature,
                                       MatrixView::row_major(products.data(), entry, width));
  }

  // The triangles are written into the start of `out`, and then spread out from the end.
  void evaluate(const MatrixView& points, void* out) const override {
    triangles_->evaluate(points, out);
    const Index entries = triangles_->outputs;
    if (entries == outputs) return;
    T* const data = static_cast<T*>(out);
    const auto unfold = [&](const T* triangle, Index row) {
      for (Index j = 0; j < outputs; ++j) data[row * outputs + j] = triangle[sources_[j]];
    };
    // In each wave, the rows that are written lie past all the triangles that are still needed.
    for (Index end = points.rows; end > 0;) {
      const Index first = ceil_div(end * entries, outputs);
      if (first == end) {
        --end;
        unfold(std::vector<T>(data + end * entries, data + (end + 1) * entries).data(), end);
        continue;
      }
      parallel_ranges(end - first, 0.5 * static_cast<double>(outputs), [&](Range rows) {
        for (Index r = first + rows.first; r < first + rows.first + rows.count; ++r) {
          unfold(data + r * entries, r);
        }
      });
      end = first;
    }
  }

 private:
  std::vector<Index> sources_;
  std::shared_ptr<Evaluator> triangles_;
};

}  // namespace

template <class T>
std::shared_ptr<Evaluator> make_hessian(const Layers<T>& layers) {
  const auto &first = *layers.front(), &last = *layers.back();
  const Index d = first.inputs, m = last.outputs;
  if (first.outputs == 0 ||
      std::ranges::none_of(layers, [](const auto& layer) { return is_curved(*layer); })) {
    return std::make_shared<ZeroHessian<T>>(d, m);
  }
  const double entries = static_cast<double>(m) * static_cast<double>(d * (d + 1) / 2);
  if (is_shallow(layers) && (entries * static_cast<double>(first.outputs) <= kMostShallowWeights ||
                             entries <= static_cast<double>(kMostShallowGrowth * (d + m)))) {
    return std::make_shared<ShallowHessian<T>>(first, last);
  }
  return make_second_order(layers);
}

template std::shared_ptr<Evaluator> make_hessian(const Layers<float>&);
template std::shared_ptr<Evaluator> make_hessian(const Layers<double>&);

}  // namespace widenet
