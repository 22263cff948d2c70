#include "fitting/trainer.hpp"

#include <cmath>
#include <numeric>
#include <stdexcept>

#include "fitting/trained_layer.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

// A batch is cut into shares by its size alone. Their gradients are added in order.
constexpr Index kFewestShareRows = 12, kShareRows = 256, kMostShares = 16;
// The rows of a tile, through all layers, take about this much of the second-level cache.
constexpr Index kTileBytes = 384 * 1024;

template <class T>
class TypedTrainer final : public Trainer {
 public:
  TypedTrainer(const std::vector<Index>& sizes, const std::vector<ActivationNames>& activations) {
    Index row_bytes = 0;
    for (std::size_t i = 0; i < activations.size(); ++i) {
      layers_.emplace_back(sizes[i], sizes[i + 1], activations[i], padded_);
      padded_ = layers_.back().end();
      size_ += (sizes[i] + 1) * sizes[i + 1];
      row_bytes += 3 * spread_stride<T>(sizes[i + 1]) * Index{sizeof(T)};
    }
    // Each tile reads the weights and rewrites the gradient, so large layers need many rows.
    const Index worthwhile = std::clamp<Index>(padded_ * Index{sizeof(T)} * 6 / row_bytes, 6, 96);
    tile_rows_ = round_up(std::clamp<Index>(kTileBytes / row_bytes, worthwhile, 96), kTilePoints);
    for (auto* buffer : {&parameters_, &mean_, &square_}) buffer->reserve(padded_);
  }

  Index size() const override { return size_; }

  void set_parameters(const double* from) override {
    for_each_parameter([&](Index place) { parameters_.data()[place] = static_cast<T>(*from++); });
  }
  void get_parameters(double* to) override {
    for_each_parameter([&](Index place) { *to++ = parameters_.data()[place]; });
  }

  double loss(const MatrixView& x, const MatrixView& y, double* gradient) override {
    std::vector<std::int64_t> order(x.rows);
    std::iota(order.begin(), order.end(), 0);
    check(x, y, order);
    const double count = static_cast<double>(x.rows * y.cols);
    const double total = run_batch(x, y, order, gradient != nullptr);
    if (gradient) {
      const T* sum = add_shares({0, padded_});
      for_each_parameter([&](Index place) { *gradient++ = 2 * sum[place] / count; });
    }
    return total / count;
  }

  double adam_epoch(const MatrixView& x, const MatrixView& y, std::span<const std::int64_t> order,
                    Index batch, double rate) override {
    check(x, y, order);
    if (batch < 1) throw std::invalid_argument("the batch is empty");
    double total = 0;
    parallel_for(ceil_div(std::ssize(order), batch), 1, [&](Index index, int) {
      const Range rows = Range{0, std::ssize(order)}.piece(index, batch);
      total += run_batch(x, y, order.subspan(rows.first, rows.count), true);
      adam_step(2 / static_cast<double>(rows.count * y.cols), rate);
    });
    return total / static_cast<double>(std::ssize(order) * y.cols);
  }

 private:
  struct alignas(kCacheLine) Share {
    Buffer<T> gradient, points;
    std::vector<Buffer<T>> values, slopes, deltas;
    double squares;
  };

  template <class Body>
  void for_each_parameter(Body&& body) const {
    for (const auto& layer : layers_) layer.for_each_parameter(body);
  }

  void check(const MatrixView& x, const MatrixView& y, std::span<const std::int64_t> order) const {
    const auto outside = [&](std::int64_t row) { return row < 0 || row >= x.rows; };
    if (x.cols != layers_.front().inputs || y.cols != layers_.back().outputs || y.rows != x.rows ||
        order.empty() || std::ranges::any_of(order, outside)) {
      throw std::invalid_argument("the table does not fit the network");
    }
  }

  // Gives the sum of squared errors, and leaves half its gradient in the shares.
  double run_batch(const MatrixView& x, const MatrixView& y, std::span<const std::int64_t> order,
                   bool backward) {
    const Index n = std::ssize(order);
    const Index wanted = n < 2 * kFewestShareRows ? 1 : round_up(ceil_div(n, kShareRows), 2);
    const Index rows_each = ceil_div(n, std::min(wanted, kMostShares));
    active_ = ceil_div(n, rows_each);
    if (std::ssize(shares_) < active_) shares_.resize(active_);
    const double nanoseconds = static_cast<double>(n * padded_ * Index{sizeof(T)}) / 100;
    parallel_for(active_, threads_for(nanoseconds), [&](Index index, int) {
      const Range rows = Range{0, n}.piece(index, rows_each);
      const Index tile = ceil_div(rows.count, ceil_div(rows.count, tile_rows_));
      Share& share = shares_[index];
      share.squares = 0;
      parallel_for(ceil_div(rows.count, tile), 1, [&](Index t, int) {
        const Range piece = rows.piece(t, tile);
        run_tile(x, y, order.subspan(piece.first, piece.count), share, backward);
        if (backward) propagate(piece.count, t == 0 ? Update::set : Update::add, share);
      });
    });
    double total = 0;
    for (Index index = 0; index < active_; ++index) total += shares_[index].squares;
    return total;
  }

  RowSpan<T> output_rows(std::vector<Buffer<T>>& buffers, std::size_t layer, Index count) const {
    buffers.resize(layers_.size());
    return buffers[layer].rows(count, spread_stride<T>(layers_[layer].outputs));
  }
  RowSpan<T> input_rows(Share& share, std::size_t layer, Index count) const {
    if (layer > 0) return output_rows(share.values, layer - 1, count);
    return share.points.rows(count, spread_stride<T>(layers_[0].inputs));
  }

  // The forward pass, which leaves the errors in the last layer's deltas.
  void run_tile(const MatrixView& x, const MatrixView& y, std::span<const std::int64_t> rows,
                Share& share, bool with_slopes) const {
    const Index n = std::ssize(rows);
    const RowSpan<T> points = input_rows(share, 0, n);
    for (Index r = 0; r < n; ++r) x.copy({rows[r], 1}, {0, x.cols}, points[r], 0);
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      layers_[i].forward(parameters_.data(), input_rows(share, i, n),
                         output_rows(share.values, i, n),
                         with_slopes ? output_rows(share.slopes, i, n).data : nullptr);
    }
    const RowSpan<T> results = output_rows(share.values, layers_.size() - 1, n);
    const RowSpan<T> errors = output_rows(share.deltas, layers_.size() - 1, n);
    for (Index r = 0; r < n; ++r) {
      y.copy({rows[r], 1}, {0, y.cols}, errors[r], 0);
      for (Index o = 0; o < y.cols; ++o) {
        const double error = errors[r][o] = results[r][o] - errors[r][o];
        share.squares += error * error;
      }
    }
  }

  void propagate(Index n, Update update, Share& share) const {
    T* const gradient = share.gradient.reserve(padded_);
    for (std::size_t i = layers_.size(); i-- > 0;) {
      const RowSpan<T> delta = output_rows(share.deltas, i, n);
      layers_[i].through_activation(output_rows(share.values, i, n),
                                    output_rows(share.slopes, i, n).data, delta);
      layers_[i].write_gradient(input_rows(share, i, n), delta, update, gradient);
      if (i > 0)
        layers_[i].to_inputs(parameters_.data(), delta, output_rows(share.deltas, i - 1, n));
    }
  }

  const T* add_shares(Range places) {
    T* const sum = shares_[0].gradient.data();
    for (Index index = 1; index < active_; ++index) {
      const T* const term = shares_[index].gradient.data();
      for (Index i = places.first; i < places.first + places.count; ++i) sum[i] += term[i];
    }
    return sum;
  }

  // Kingma and Ba's rule, with their constants.
  void adam_step(double gradient_scale, double rate) {
    constexpr T keep_mean = T(0.9), keep_square = T(0.999);
    ++steps_;
    const double unbias = std::sqrt(1 - std::pow(0.999, steps_));
    const auto step = static_cast<T>(rate * unbias / (1 - std::pow(0.9, steps_)));
    const auto floor = static_cast<T>(1e-8 * unbias), scale = static_cast<T>(gradient_scale);
    parallel_ranges(padded_, sizeof(T) / 8.0, [&](Range places) {
      const T* __restrict const sum = add_shares(places);
      T* __restrict const mean = mean_.data();
      T* __restrict const square = square_.data();
      T* __restrict const parameters = parameters_.data();
      const T step_size = step, least = floor, factor = scale;
      for (Index i = places.first; i < places.first + places.count; ++i) {
        const T gradient = sum[i] * factor;
        mean[i] = keep_mean * mean[i] + (1 - keep_mean) * gradient;
        square[i] = keep_square * square[i] + (1 - keep_square) * gradient * gradient;
        parameters[i] -= step_size * mean[i] / (std::sqrt(square[i]) + least);
      }
    });
  }

  std::vector<TrainedLayer<T>> layers_;
  Index size_ = 0, padded_ = 0, tile_rows_, active_ = 0;
  Buffer<T> parameters_, mean_, square_;
  std::vector<Share> shares_;
  double steps_ = 0;
};

}  // namespace

std::shared_ptr<Trainer> make_trainer(const std::vector<Index>& sizes,
                                      const std::vector<ActivationNames>& activations,
                                      Dtype dtype) {
  if (activations.empty() || sizes.size() != activations.size() + 1 ||
      std::ranges::min(sizes) < 0) {
    throw std::invalid_argument("the sizes do not fit the layers");
  }
  return with_type(dtype, [&]<class T>(T) -> std::shared_ptr<Trainer> {
    return std::make_shared<TypedTrainer<T>>(sizes, activations);
  });
}

}  // namespace widenet
