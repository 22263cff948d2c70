// Derivatives of a layered network by its inputs.
#include "kernels/pack.hpp"
#include "kernels/typed_layer.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

// The Jacobian of V f(W x + b) + c is itself a shallow network. Its activation is f', and its
// readout for output o and input k is V[o][j] W[j][k]. So it can use the fused forward pass.
template <class T>
std::shared_ptr<Evaluator> shallow_jacobian(const TypedLayer<T>& hidden,
                                            const TypedLayer<T>& readout) {
  const Index d = hidden.inputs, width = hidden.outputs, m = readout.outputs;
  const Buffer<T> w(width * d), v(m * width), products(width * m * d);
  hidden.copy_weight(w.data());
  readout.copy_weight(v.data());
  T* product = products.data();
  for (Index j = 0; j < width; ++j) {
    for (Index o = 0; o < m; ++o) {
      for (Index k = 0; k < d; ++k) *product++ = v.data()[o * width + j] * w.data()[j * d + k];
    }
  }
  return derivative_network<T>(hidden, &Activation<T>::slope,
                               MatrixView::row_major(products.data(), width, m * d).transposed());
}

// The chain rule. Unit vectors are pushed forward from the inputs or pulled back from the outputs,
// whichever are fewer. One row of work is one unit vector at one point.
template <class T>
class ChainRule final : public Evaluator {
  struct alignas(kCacheLine) Scratch {
    Buffer<T> points, values[2], tangents[2];
    std::vector<Buffer<T>> slopes;
    Totals<T> totals;
  };

 public:
  explicit ChainRule(const Layers<T>& layers)
      : Evaluator(kDtypeOf<T>, layers.front()->inputs,
                  layers.front()->inputs * layers.back()->outputs),
        layers_(layers),
        backward_(layers.back()->outputs <= inputs),
        seeds_(std::min(inputs, layers.back()->outputs)) {
    Index widest = inputs, total = 0;
    for (const auto& layer : layers) {
      if (backward_) transposes_.push_back(layer->weights->transposed());
      widest = std::max(widest, layer->shape.stride);
      total += layer->shape.stride;
      cost_ += 2 * layer->shape.cost;
    }
    const Index room = kScratchBytes / ((total + 4 * widest) * Index{sizeof(T)});
    batch_ = std::clamp<Index>(std::min(room, static_cast<Index>(kTaskNanoseconds / cost_)), 1, 96);

    // Unless an activation comes first, the first step only picks a row or column of a layer.
    const auto& end = backward_ ? *layers.back() : *layers.front();
    if (end.sparse_weight() || (backward_ && !end.activation.is_identity())) return;
    const Buffer<T> matrix(end.outputs * end.inputs);
    end.copy_weight(matrix.data());
    MatrixView view = MatrixView::row_major(matrix.data(), end.outputs, end.inputs);
    if (!backward_) view = view.transposed();
    first_step_ = first_step_memory_.rows(seeds_, weights_at(0).shape.stride);
    view.copy({0, seeds_}, {0, view.cols}, first_step_.data, first_step_.stride);
  }

  void evaluate(const MatrixView& points, void* out) const override {
    const Range work{0, points.rows * seeds_};
    const int threads = threads_for(cost_ * static_cast<double>(work.count));
    const Index batch = std::clamp<Index>(ceil_div(work.count, threads), 1, batch_);
    std::vector<Scratch> scratch(threads);
    parallel_for(ceil_div(work.count, batch), threads, [&](Index task, int thread) {
      run(points, work.piece(task, batch), static_cast<T*>(out), scratch[thread]);
    });
  }

 private:
  static RowSpan<T> product(const WeightMatrix<T>& weights, const T* bias, RowSpan<const T> x,
                            Buffer<T>& memory, Totals<T>& totals) {
    const RowSpan<T> z = memory.rows(x.count, weights.shape.stride);
    affine(weights, bias, x, z, totals);
    return z;
  }

  std::size_t layer_at(std::size_t step) const {
    return backward_ ? layers_.size() - 1 - step : step;
  }
  const WeightMatrix<T>& weights_at(std::size_t step) const {
    return backward_ ? *transposes_[layer_at(step)] : *layers_[step]->weights;
  }

  // Keeps each layer's slopes, or for softmax its probabilities.
  void record_slopes(RowSpan<const T> x, Scratch& scratch) const {
    scratch.slopes.resize(layers_.size());
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const auto& layer = *layers_[i];
      const auto& activation = layer.activation;
      if (i + 1 == layers_.size() && activation.is_identity()) break;
      const RowSpan<T> z =
          product(*layer.weights, layer.bias.data(), x, scratch.values[i % 2], scratch.totals);
      const Index size = z.count * z.stride;
      T* const slopes = scratch.slopes[i].reserve(size);
      if (!activation.is_softmax())
        activation.map(&Activation<T>::slope, z, slopes, {0, layer.outputs});
      activation.apply(z, {0, layer.outputs});
      if (activation.is_softmax()) std::copy_n(z.data, size, slopes);
      x = z;
    }
  }

  // Multiplies by the Jacobian of an activation. It is symmetric, so both directions use this.
  void scale(std::size_t index, Range work, RowSpan<T> tangents, const Scratch& scratch) const {
    const auto& layer = *layers_[index];
    if (layer.activation.is_identity()) return;
    for (Index r = 0; r < work.count; ++r) {
      const Index point = (work.first + r) / seeds_ - work.first / seeds_;
      const T* slopes = scratch.slopes[index].data() + point * layer.shape.stride;
      T* tangent = tangents[r];
      if (backward_ && index + 1 == layers_.size() && !layer.activation.is_softmax()) {
        // One output's infinite or undefined slope must not reach the others' rows.
        const Index seed = (work.first + r) % seeds_;
        tangent[seed] = slopes[seed];
        continue;
      }
      double mean = 0;
      if (layer.activation.is_softmax()) {
        for (Index j = 0; j < layer.outputs; ++j) mean += slopes[j] * tangent[j];
      }
      for (Index j = 0; j < layer.outputs; ++j) {
        tangent[j] = slopes[j] * (tangent[j] - static_cast<T>(mean));
      }
    }
  }

  // The unit vectors, or where it is stored, what the first product makes of them.
  RowSpan<T> start(Range work, Scratch& scratch) const {
    const bool stored = first_step_.data;
    const RowSpan<T> tangents =
        scratch.tangents[!stored].rows(work.count, stored ? first_step_.stride : seeds_);
    for (Index r = 0; r < work.count; ++r) {
      const Index seed = (work.first + r) % seeds_;
      if (stored) {
        std::copy_n(first_step_[seed], tangents.stride, tangents[r]);
      } else {
        for (Index j = 0; j < seeds_; ++j) tangents[r][j] = j == seed;
      }
    }
    return tangents;
  }

  void run(const MatrixView& points, Range work, T* out, Scratch& scratch) const {
    const Index first_point = work.first / seeds_;
    const Range rows{first_point, (work.first + work.count - 1) / seeds_ - first_point + 1};
    const RowSpan<T> x = scratch.points.rows(rows.count, inputs);
    points.copy(rows, {0, inputs}, x.data, x.stride);
    record_slopes(x, scratch);

    RowSpan<T> tangents = start(work, scratch);
    for (std::size_t step = 0; step < layers_.size(); ++step) {
      const std::size_t i = layer_at(step);
      if (backward_) scale(i, work, tangents, scratch);
      if (step > 0 || !first_step_.data) {
        tangents = product(weights_at(step), nullptr, tangents, scratch.tangents[step % 2],
                           scratch.totals);
      }
      if (!backward_) scale(i, work, tangents, scratch);
    }

    // A pulled-back vector is a row of the Jacobian, and a pushed-forward one is a column.
    const Index length = outputs / seeds_;
    for (Index r = 0; r < work.count; ++r) {
      const Index point = (work.first + r) / seeds_, seed = (work.first + r) % seeds_;
      spread_nan<T>(x.slice({point - first_point, 1}), inputs, tangents.slice({r, 1}), length);
      T* to = out + point * outputs + (backward_ ? seed * inputs : seed);
      for (Index j = 0; j < length; ++j) to[backward_ ? j : j * inputs] = tangents[r][j];
    }
  }

  Layers<T> layers_;
  std::vector<std::unique_ptr<WeightMatrix<T>>> transposes_;
  bool backward_;
  Index seeds_, batch_;
  double cost_ = 1;
  Buffer<T> first_step_memory_;
  RowSpan<T> first_step_{};
};

}  // namespace

template <class T>
std::shared_ptr<Evaluator> make_jacobian(const Layers<T>& layers) {
  const auto &first = *layers.front(), &last = *layers.back();
  // The shallow form stores inputs x outputs weights a neuron, so it is kept to a few times the
  // size of the network.
  if (is_shallow(layers) && first.inputs * last.outputs <= 4 * (first.inputs + last.outputs)) {
    return shallow_jacobian(first, last);
  }
  return std::make_shared<ChainRule<T>>(layers);
}

template std::shared_ptr<Evaluator> make_jacobian(const Layers<float>&);
template std::shared_ptr<Evaluator> make_jacobian(const Layers<double>&);

}  // namespace widenet
