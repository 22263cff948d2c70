// The chain rule to second order, for any depth.
//
// Let t be the gradient of a neuron's argument z, and g the derivative of an output by the neuron.
// That output's Hessian is the sum of g f''(z) t t^T over all neurons. So tangents t go forward,
// cotangents g go back, and a Gram matrix joins them. With more outputs than entries in a triangle,
// it is cheaper to carry those entries forward as well.
//
// Softmax fits the same form. With probabilities p, its t and g are centred on their means under
// p, and p stands for both f' and f''.
//
// Where the first layer is narrower than the input, derivatives are taken by its arguments, and
// W^T H W gives those by the inputs.
#include <numeric>

#include "kernels/products.hpp"
#include "kernels/symmetric.hpp"
#include "kernels/typed_layer.hpp"

namespace widenet {
namespace {

// A batch's rows take about this much of the second-level cache. It has at least this many points
// and rows of tangents, where memory allows, to pay for fetching the weights.
constexpr Index kBatchBytes = 256 * 1024, kFewestRows = 96, kFewestPoints = 12, kMostPoints = 48;

template <class T>
class SecondOrder final : public Evaluator {
  using P = Pack<T>;

  struct alignas(kCacheLine) Scratch {
    Buffer<T> points, passing[2], scaled, slopes, curvatures, tangents, weights;
    Buffer<T> squares, half_lifted, lifted;
    Totals<T> totals;
  };

 public:
  explicit SecondOrder(const Layers<T>& layers)
      : Evaluator(kDtypeOf<T>, layers.front()->inputs,
                  layers.front()->inputs * layers.front()->inputs * layers.back()->outputs),
        layers_(layers),
        m_(layers.back()->outputs),
        seeds_(std::min(inputs, layers.front()->outputs)),
        pairs_(seeds_ * (seeds_ + 1) / 2),
        forward_(pairs_ <= m_ + 1) {
    Index widest = 0;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      starts_.push_back(all_width_);
      curved_starts_.push_back(curved_width_);
      all_width_ += padded(i);
      widest = std::max(widest, padded(i));
      cost_ += layers[i]->shape.cost * static_cast<double>(2 + seeds_ + std::min(pairs_, m_));
      transposes_.push_back(curved_width_ && !forward_ ? layers[i]->weights->transposed()
                                                       : nullptr);
      if (!is_curved(*layers[i])) continue;
      if (curved_width_ == 0) first_curved_ = i;
      last_curved_ = i;
      curved_width_ += padded(i);
    }
    cost_ += static_cast<double>(outputs) * (1 + static_cast<double>(curved_width_) / 100);
    const Index others = forward_ ? pairs_ : m_;
    const Index numbers = (seeds_ + others) * (curved_width_ + widest) + 2 * all_width_ + inputs;
    const Index bytes = numbers * Index{sizeof(T)};
    batch_ = std::max(kBatchBytes / bytes, std::max(kFewestRows / seeds_, kFewestPoints));
    batch_ =
        std::min({batch_, kScratchBytes / bytes, static_cast<Index>(kTaskNanoseconds / cost_)});
    batch_ = std::clamp<Index>(batch_ > kTilePoints ? batch_ / kTilePoints * kTilePoints : batch_,
                               1, kMostPoints);
    store_ends();
  }

  void evaluate(const MatrixView& points, void* out) const override {
    if (points.rows == 0) return;
    const Range all{0, points.rows};
    const int threads = threads_for(cost_ * static_cast<double>(all.count));
    // Even batches, the same number for each thread.
    const Index batch = ceil_div(all.count, round_up(ceil_div(all.count, batch_), threads));
    std::vector<Scratch> scratch(threads);
    parallel_for(ceil_div(all.count, batch), threads, [&](Index task, int thread) {
      run(points, all.piece(task, batch), static_cast<T*>(out), scratch[thread]);
    });
  }

 private:
  Index padded(std::size_t i) const { return round_up(layers_[i]->outputs, kLanes<T>); }
  bool lifts() const { return seeds_ < inputs; }

  static RowSpan<T> padded_copy(const Layer& layer, bool transpose, Buffer<T>& memory) {
    const Buffer<T> matrix(layer.outputs * layer.inputs);
    layer.copy_weight(matrix.data());
    MatrixView view = MatrixView::row_major(matrix.data(), layer.outputs, layer.inputs);
    if (transpose) view = view.transposed();
    const RowSpan<T> rows = memory.rows(view.rows, round_up(view.cols, kLanes<T>));
    view.copy({0, view.rows}, {0, view.cols}, rows.data, rows.stride);
    return rows;
  }

  // The first tangents, and the cotangents below a linear readout, are the same at every point.
  void store_ends() {
    if (lifts()) {
      first_weight_ = padded_copy(*layers_.front(), false, stored_[0]);
      first_tangents_ = stored_[1].rows(seeds_, padded(0));
      for (Index i = 0; i < seeds_; ++i) first_tangents_[i][i] = 1;
    } else {
      first_tangents_ = padded_copy(*layers_.front(), true, stored_[1]);
    }
    if (!forward_ && layers_.back()->activation.is_identity()) {
      readout_ = padded_copy(*layers_.back(), false, stored_[2]);
    }
  }

  // Layer i's part of the slopes or curvatures of a batch.
  RowSpan<T> part(Buffer<T>& memory, std::size_t i, Index count) const {
    return {memory.reserve(count * all_width_) + count * starts_[i], padded(i), count};
  }

  void record_derivatives(RowSpan<const T> x, Scratch& scratch) const {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      const auto& layer = *layers_[i];
      const auto& activation = layer.activation;
      if (i + 1 == layers_.size() && activation.is_identity()) break;
      const RowSpan<T> z = scratch.passing[i % 2].rows(x.count, padded(i));
      affine(*layer.weights, layer.bias.data(), x, z, scratch.totals);
      T* const slopes = part(scratch.slopes, i, x.count).data;
      T* const curvatures = part(scratch.curvatures, i, x.count).data;
      if (activation.is_softmax()) {
        activation.apply(z, {0, layer.outputs});
        for (T* const to : {slopes, curvatures}) std::copy_n(z.data, z.count * z.stride, to);
      } else {
        activation.apply_with_derivatives(z, layer.outputs, slopes, curvatures);
      }
      x = z;
    }
  }

  // to = a b. The lanes past `width` become zero, whatever they held.
  WIDENET_INLINE static void scale(const T* a, const T* b, Index width, T* to) {
    const Index whole = width - width % kLanes<T>;
    for (Index j = 0; j < whole; j += kLanes<T>) (P::load(a + j) * P::load(b + j)).store(to + j);
    if (whole == width) return;
    const P last = P::load(a + whole) * P::load(b + whole);
    (last & P::first_lanes(width - whole)).store(to + whole);
  }

  static void centre(T* row, const T* probabilities, Index width) {
    double mean = 0;
    for (Index j = 0; j < width; ++j) mean += probabilities[j] * row[j];
    for (Index j = 0; j < width; ++j) row[j] -= static_cast<T>(mean);
  }

  // The tangents of layer i's arguments, from those of the layer before it, which are `scaled`.
  // A curved layer's are kept, side by side, where their padding stays zero.
  RowSpan<T> next_tangents(std::size_t i, RowSpan<const T> scaled, Scratch& scratch) const {
    const auto& layer = *layers_[i];
    const RowSpan<T> tangents =
        is_curved(layer)
            ? scratch.tangents.rows(scaled.count, curved_width_).from_column(curved_starts_[i])
            : scratch.passing[0].rows(scaled.count, padded(i));
    if (i > 0) affine<T>(*layer.weights, nullptr, scaled, tangents, scratch.totals);
    const Index count = scaled.count / seeds_;
    for (Index p = 0; p < count && (i == 0 || layer.activation.is_softmax()); ++p) {
      for (Index s = 0; s < seeds_; ++s) {
        T* const row = tangents[p * seeds_ + s];
        for (Index j = 0; i == 0 && j < padded(0); j += kLanes<T>) {
          P::load(first_tangents_[s] + j).store(row + j);
        }
        if (layer.activation.is_softmax()) {
          centre(row, part(scratch.slopes, i, count)[p], layer.outputs);
        }
      }
    }
    return tangents;
  }

  void push_tangents(Index count, Scratch& scratch) const {
    RowSpan<T> scaled{nullptr, 0, count * seeds_};
    for (std::size_t i = 0;; ++i) {
      const RowSpan<T> tangents = next_tangents(i, scaled, scratch);
      if (i == last_curved_) return;
      const RowSpan<T> slopes = part(scratch.slopes, i, count);
      scaled = scratch.scaled.rows(tangents.count, padded(i));
      for (Index p = 0; p < count; ++p) {
        for (Index r = p * seeds_; r < (p + 1) * seeds_; ++r) {
          scale(tangents[r], slopes[p], layers_[i]->outputs, scaled[r]);
        }
      }
    }
  }

  // Gives g f'' for each curved neuron, in a row for each point and output.
  RowSpan<T> pull_cotangents(Index count, Scratch& scratch) const {
    const RowSpan<T> weights = scratch.weights.rows(count * m_, curved_width_);
    const std::size_t top = layers_.size() - (readout_.data ? 2 : 1);
    RowSpan<T> g = scratch.passing[top % 2].rows(weights.count, padded(top));
    for (std::size_t i = top;; --i) {
      const auto& layer = *layers_[i];
      const bool is_softmax = layer.activation.is_softmax(), curved = is_curved(layer);
      const RowSpan<T> slopes = part(scratch.slopes, i, count);
      const RowSpan<T> curvatures = part(scratch.curvatures, i, count);
      for (Index p = 0, r = 0; p < count; ++p) {
        for (Index o = 0; o < m_; ++o, ++r) {
          T* const weight = weights[r] + curved_starts_[i];
          if (i + 1 == layers_.size()) {
            std::fill_n(g[r], g.stride, T{0});
            g[r][o] = is_softmax ? 1 : slopes[p][o];
            if (!is_softmax) {
              // One output's infinite or undefined slope must not reach the others.
              if (curved) std::fill_n(weight, g.stride, T{0}), weight[o] = curvatures[p][o];
              continue;
            }
          } else if (i == top) {
            for (Index j = 0; j < g.stride; j += kLanes<T>)
              P::load(readout_[o] + j).store(g[r] + j);
          }
          if (is_softmax) centre(g[r], slopes[p], layer.outputs);
          if (curved) scale(g[r], curvatures[p], layer.outputs, weight);
          if (i > first_curved_) scale(g[r], slopes[p], layer.outputs, g[r]);
        }
      }
      if (i == first_curved_) return weights;
      const RowSpan<T> below = scratch.passing[(i - 1) % 2].rows(g.count, padded(i - 1));
      affine<T>(*transposes_[i], nullptr, g, below, scratch.totals);
      g = below;
    }
  }

  // Gives the outputs' second derivatives, in a row for each point and entry of the triangle.
  RowSpan<T> push_triangles(Index count, Scratch& scratch) const {
    RowSpan<T> seconds{};
    for (std::size_t i = first_curved_; i < layers_.size(); ++i) {
      const auto& layer = *layers_[i];
      const RowSpan<T> before = seconds;
      seconds = scratch.passing[i % 2].rows(count * pairs_, padded(i));
      if (i == first_curved_) {
        std::fill_n(seconds.data, seconds.count * seconds.stride, T{0});
      } else {
        affine<T>(*layer.weights, nullptr, before, seconds, scratch.totals);
      }
      if (layer.activation.is_identity()) continue;
      const RowSpan<T> slopes = part(scratch.slopes, i, count);
      const RowSpan<T> curvatures = part(scratch.curvatures, i, count);
      const bool is_softmax = layer.activation.is_softmax(), curved = is_curved(layer);
      for (Index p = 0, r = 0; p < count; ++p) {
        const RowSpan<T> t = tangents_at(p, scratch).from_column(curved_starts_[i]);
        for (Index a = 0; a < seeds_; ++a) {
          for (Index b = a; b < seeds_; ++b, ++r) {
            T* const row = seconds[r];
            if (i > first_curved_) scale(row, slopes[p], layer.outputs, row);
            for (Index j = 0; curved && j < layer.outputs; j += kLanes<T>) {
              const P bent = P::load(curvatures[p] + j) * P::load(t[a] + j);
              madd(bent, P::load(t[b] + j), P::load(row + j)).store(row + j);
            }
            if (!is_softmax) continue;
            const auto total = static_cast<T>(std::accumulate(row, row + layer.outputs, 0.0));
            for (Index j = 0; j < layer.outputs; ++j) row[j] -= slopes[p][j] * total;
          }
        }
      }
    }
    return seconds;
  }

  RowSpan<T> tangents_at(Index point, const Scratch& scratch) const {
    return {scratch.tangents.data() + point * seeds_ * curved_width_, curved_width_, seeds_};
  }

  // Writes W^T square W, for the first layer's W.
  void lift(RowSpan<const T> square, T* out, Scratch& scratch) const {
    const RowSpan<T> half = scratch.half_lifted.rows(seeds_, first_weight_.stride);
    const RowSpan<T> whole = scratch.lifted.rows(inputs, spread_stride<T>(inputs));
    multiply<T>(Strided<T>::of(square), first_weight_, inputs, Update::set, half);
    constexpr Index band = std::lcm(Index{kTilePoints}, kLanes<T>);
    parallel_for(ceil_div(inputs, band), 1, [&](Index index, int) {
      const Range rows = Range{0, inputs}.piece(index, band);
      multiply<T>(Strided<T>::transpose_of(first_weight_.from_column(rows.first)),
                  half.from_column(rows.first), inputs - rows.first, Update::set,
                  whole.slice(rows).from_column(rows.first));
    });
    mirror<T>(whole, out);
  }

  void run(const MatrixView& points, Range rows, T* out, Scratch& scratch) const {
    const RowSpan<T> x = scratch.points.rows(rows.count, inputs);
    points.copy(rows, {0, inputs}, x.data, x.stride);
    record_derivatives(x, scratch);
    push_tangents(rows.count, scratch);
    const RowSpan<T> found =
        forward_ ? push_triangles(rows.count, scratch) : pull_cotangents(rows.count, scratch);

    const RowSpan<T> result = RowSpan<T>{out, outputs, 0}.slice(rows);
    const Index size = seeds_ * seeds_;
    for (Index p = 0; p < rows.count; ++p) {
      T* const squares = lifts() ? scratch.squares.reserve(m_ * size) : result[p];
      for (Index a = 0, r = p * pairs_; forward_ && a < seeds_; ++a) {
        for (Index b = a; b < seeds_; ++b, ++r) {
          for (Index o = 0; o < m_; ++o) {
            squares[o * size + a * seeds_ + b] = squares[o * size + b * seeds_ + a] = found[r][o];
          }
        }
      }
      for (Index o = 0; o < m_ && (lifts() || !forward_); ++o) {
        const RowSpan<T> square{squares + o * size, seeds_, seeds_};
        if (!forward_) {
          weighted_gram<T>(tangents_at(p, scratch), found[p * m_ + o], square, scratch.totals);
        }
        if (lifts()) lift(square, result[p] + o * inputs * inputs, scratch);
        if (cost_ > kTaskNanoseconds) poll_interrupt();
      }
    }
    spread_nan<T>(x, inputs, result, outputs);
  }

  Layers<T> layers_;
  Index m_, seeds_, pairs_, batch_;
  bool forward_;
  // Where each layer starts among all neurons, and among those of curved layers, with padding.
  std::vector<Index> starts_, curved_starts_;
  Index all_width_ = 0, curved_width_ = 0;
  std::size_t first_curved_ = 0, last_curved_ = 0;
  std::vector<std::unique_ptr<WeightMatrix<T>>> transposes_;
  double cost_ = 1;
  Buffer<T> stored_[3];
  RowSpan<T> first_weight_{}, first_tangents_{}, readout_{};
};

}  // namespace

template <class T>
std::shared_ptr<Evaluator> make_second_order(const Layers<T>& layers) {
  return std::make_shared<SecondOrder<T>>(layers);
}

template std::shared_ptr<Evaluator> make_second_order(const Layers<float>&);
template std::shared_ptr<Evaluator> make_second_order(const Layers<double>&);

}  // namespace widenet
