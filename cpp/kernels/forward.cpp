// The forward pass. A chunk of points goes through the layers in stages. A stage is one layer, or
// a wide layer fused with the next: each block of its neurons is computed, activated and added
// into the next layer's sums while it is still in cache, and then forgotten.
#include <span>

#include "kernels/pack.hpp"
#include "kernels/typed_layer.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

// Pre-activations take up to this much of the first-level cache between product and readout.
constexpr Index kTileBytes = 24 * 1024;
// Rows that pass between stages take up to this much of the second-level cache.
constexpr Index kChunkBytes = 256 * 1024;
// A chunk pays for fetching the weights once, so it has enough points to make that a small part,
// unless they stay in cache.
constexpr Index kFewestPoints = 96, kMostPoints = 768;

template <class T>
struct alignas(kCacheLine) Scratch {
  Buffer<T> points, results[2], hidden, block_sums;
  Totals<T> run_totals, block_totals;
};

template <class T>
class Stage {
  using Layout = typename WeightMatrix<T>::Layout;

 public:
  static bool should_fuse(const TypedLayer<T>& wide, const TypedLayer<T>& next) {
    if (wide.activation.is_softmax() || wide.shape.layout == Layout::rows) return false;
    if (wide.outputs == 0 || next.shape.layout == Layout::sparse) return false;
    return next.shape.layout == Layout::rows ||
           wide.outputs > std::max(next.shape.run, next.outputs);
  }

  Stage(const TypedLayer<T>& first, const TypedLayer<T>* readout)
      : first_(first),
        readout_(readout),
        neurons_{0, first.outputs},
        block_(first.shape.block),
        blocks_(ceil_div(first.outputs, block_)) {
    const Index row_bytes = std::clamp<Index>(first.shape.stride, 1, block_) * Index{sizeof(T)};
    // Tiles reread the weights of a block, so those must be in cache for tiles to be small.
    const bool small_tiles =
        first.inputs <= first.shape.run && (!readout || readout->shape.layout == Layout::rows);
    tile_rows_ = std::max<Index>(kTileBytes / row_bytes / kTilePoints, 1) * kTilePoints;
    if (!small_tiles) tile_rows_ = kMostPoints;
    in_registers_ =
        small_tiles && readout && readout->outputs == 1 && first.shape.layout == Layout::panels;
  }

  const TypedLayer<T>& last() const { return readout_ ? *readout_ : first_; }
  double cost() const { return first_.shape.cost + (readout_ ? readout_->shape.cost : 0); }
  Index blocks() const { return blocks_; }

  // There is one thread for each element of `scratch`.
  void run(RowSpan<const T> x, RowSpan<T> y, std::span<Scratch<T>> scratch) const {
    const int threads = std::min(static_cast<int>(scratch.size()),
                                 threads_for(cost() * static_cast<double>(x.count)));
    if (!readout_) return run_single(x, y, threads, scratch);
    if (blocks_ == 1) {
      read_out_block(x, neurons_, readout_->bias.data(), y, scratch[0]);
    } else {
      run_fused(x, y, threads, scratch);
    }
    readout_->activation.apply(y, {0, readout_->outputs});
  }

 private:
  template <class Body>
  void for_each_tile(Index rows, Body&& body) const {
    for (Index first = 0; first < rows; first += tile_rows_) {
      body(Range{first, std::min(tile_rows_, rows - first)});
    }
  }

  void run_single(RowSpan<const T> x, RowSpan<T> y, int threads,
                  std::span<Scratch<T>> scratch) const {
    const bool elementwise = !first_.activation.is_softmax();
    parallel_for(blocks_, threads, [&](Index block, int thread) {
      const Range outputs = neurons_.piece(block, block_);
      for_each_tile(x.count, [&](Range tile) {
        const RowSpan<T> z = y.slice(tile).from_column(outputs.first);
        affine(*first_.weights, first_.bias.data(), x.slice(tile), outputs, z,
               scratch[thread].run_totals);
        if (elementwise) first_.activation.apply(z, outputs);
      });
    });
    if (!elementwise) first_.activation.apply(y, neurons_);
  }

  // Blocks are summed apart, by any thread, and then added in order: that fixes the bits.
  void run_fused(RowSpan<const T> x, RowSpan<T> y, int threads,
                 std::span<Scratch<T>> scratch) const {
    const Index size = x.count * y.stride;
    const Index room = kScratchBytes / std::max<Index>(size * Index{sizeof(T)}, 1);
    const Index wave = threads == 1 ? 1 : std::min(blocks_, std::max<Index>(room, threads));
    T* const memory = scratch[0].block_sums.reserve(wave * size);
    const auto sums = [&](Index slot) {
      return RowSpan<T>{memory + slot * size, y.stride, x.count};
    };
    Totals<T>& totals = scratch[0].block_totals;
    totals.reset(x.count, readout_->outputs, readout_->bias.data());

    // A task takes neighbouring blocks, which keeps its reads sequential and its overhead small.
    const double block_cost = cost() * static_cast<double>(x.count) / static_cast<double>(blocks_);
    const Index stretch = static_cast<Index>(5e3 / block_cost) + 1;
    parallel_for(ceil_div(blocks_, wave), 1, [&](Index wave_index, int) {
      const Range blocks = Range{0, blocks_}.piece(wave_index, wave);
      parallel_for(ceil_div(blocks.count, stretch), threads, [&](Index task, int thread) {
        const Range slots = Range{0, blocks.count}.piece(task, stretch);
        for (Index slot = slots.first; slot < slots.first + slots.count; ++slot) {
          read_out_block(x, neurons_.piece(blocks.first + slot, block_), nullptr, sums(slot),
                         scratch[thread]);
        }
      });
      for (Index slot = 0; slot < blocks.count; ++slot) totals.add(sums(slot));
    });
    totals.round_to(y);
  }

  // sums = start + what `neurons` contribute to the readout.
  void read_out_block(RowSpan<const T> x, Range neurons, const T* start, RowSpan<T> sums,
                      Scratch<T>& scratch) const {
    const WeightMatrix<T>& readout = *readout_->weights;
    const Range outputs{0, readout_->outputs};
    const Activation<T>* const shared = first_.activation.shared_by(neurons);
    if (in_registers_ && shared && shared->shallow) {
      const Index first = neurons.first;
      const Neurons<T> block{first_.weights->panels(first), first_.bias.data() + first,
                             readout.row(0) + first, first_.inputs, neurons.count};
      return shared->shallow(x, block, start ? *start : 0, sums);
    }
    for_each_tile(x.count, [&](Range tile) {
      const RowSpan<T> z = scratch.hidden.rows(tile.count, round_up(neurons.count, kLanes<T>));
      affine(*first_.weights, first_.bias.data(), x.slice(tile), neurons, z, scratch.run_totals);
      first_.activation.apply(z, neurons);
      for (Index first = 0; first < outputs.count; first += readout.shape.block) {
        readout.multiply(z, {first, std::min(readout.shape.block, outputs.count - first)}, neurons,
                         start ? start + first : nullptr, sums.slice(tile).from_column(first));
      }
    });
  }

  const TypedLayer<T>& first_;
  const TypedLayer<T>* readout_;
  Range neurons_;
  Index block_, blocks_, tile_rows_;
  bool in_registers_;
};

template <class T>
class Forward final : public Evaluator {
  using Layout = typename WeightMatrix<T>::Layout;

 public:
  Forward(const Layers<T>& layers, bool always_spread_nan)
      : Evaluator(kDtypeOf<T>, layers.front()->inputs, layers.back()->outputs),
        layers_(layers),
        spread_nan_(always_spread_nan) {
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const auto& first = *layers[i];
      const bool fuse = i + 1 < layers.size() && Stage<T>::should_fuse(first, *layers[i + 1]);
      stages_.emplace_back(first, fuse ? layers[++i].get() : nullptr);
    }
    Index weights = 0;
    for (const auto& layer : layers) {
      weights += layer->inputs * layer->outputs;
      // Dense layers carry a NaN to every output by themselves.
      spread_nan_ |= layer->shape.layout == Layout::sparse || layer->outputs == 0;
    }
    Index widest = 1;
    for (const auto& stage : stages_) {
      widest = std::max(widest, stage.last().shape.stride);
      cost_ += stage.cost();
    }
    const Index row_bytes = widest * Index{sizeof(T)};
    const bool weights_stay = weights * Index{sizeof(T)} <= kChunkBytes;
    chunk_ = std::clamp<Index>(kChunkBytes / row_bytes, weights_stay ? kTilePoints : kFewestPoints,
                               kMostPoints);
    chunk_ = std::min(chunk_, kScratchBytes / (2 * row_bytes + inputs * Index{sizeof(T)}));
  }

  void evaluate(const MatrixView& points, void* out) const override {
    const Index n = points.rows;
    if (n == 0) return;
    // Fetching the weights costs about as much as using them on a few more points.
    const int threads = threads_for(cost_ * static_cast<double>(n + 3));
    const bool share_chunks = threads > 1 && better_to_share_chunks(n, threads);
    Index chunk = chunk_;
    if (!share_chunks) chunk = std::min(chunk, static_cast<Index>(kTaskNanoseconds / cost_));
    // Even chunks, the same number for each thread, in whole tiles where that is possible.
    const Index tile = chunk >= kTilePoints ? kTilePoints : 1;
    chunk = std::max<Index>(chunk / tile * tile, 1);
    const Index chunks = round_up(ceil_div(n, chunk), share_chunks ? 1 : threads);
    chunk = round_up(ceil_div(n, chunks), tile);

    std::vector<Scratch<T>> scratch(threads);
    parallel_for(ceil_div(n, chunk), share_chunks ? 1 : threads, [&](Index task, int thread) {
      run(points, Range{0, n}.piece(task, chunk), static_cast<T*>(out),
          std::span(scratch).subspan(thread, share_chunks ? threads : 1));
    });
  }

 private:
  // Threads either take a chunk of points each, or share the neurons of one chunk. Sharing reads
  // the weights less often and balances better, but stops at a barrier after every stage.
  bool better_to_share_chunks(Index n, int threads) const {
    double divisible = 0;
    for (const auto& stage : stages_) {
      if (stage.blocks() >= 4 * threads) divisible += stage.cost();
    }
    if (n < kTilePoints * threads) return n == 1 || divisible > 0.5 * cost_;
    const double chunk_cost = cost_ * static_cast<double>(std::min(n, chunk_));
    return divisible > 0.98 * cost_ && (n < kFewestPoints * threads || chunk_cost > 1e6 * threads);
  }

  RowSpan<const T> load(const MatrixView& points, Range rows, Buffer<T>& memory) const {
    const bool reads_past_end = layers_[0]->shape.layout == Layout::rows && inputs % kLanes<T> != 0;
    if (points.dtype == kDtypeOf<T> && (points.col_stride == 1 || inputs == 1) && !reads_past_end) {
      return RowSpan<const T>{static_cast<const T*>(points.data), points.row_stride, 0}.slice(rows);
    }
    const RowSpan<T> x = memory.rows(rows.count, inputs);
    points.copy(rows, {0, inputs}, x.data, x.stride);
    return x;
  }

  void run(const MatrixView& points, Range rows, T* out, std::span<Scratch<T>> scratch) const {
    const RowSpan<const T> first = load(points, rows, scratch[0].points);
    RowSpan<const T> x = first;
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      const RowSpan<T> y =
          scratch[0].results[i % 2].rows(rows.count, stages_[i].last().shape.stride);
      stages_[i].run(x, y, scratch);
      x = y;
    }
    const RowSpan<T> result = RowSpan<T>{out, outputs, 0}.slice(rows);
    if (x.stride == outputs) {
      std::copy_n(x.data, rows.count * outputs, result.data);
    } else {
      for (Index r = 0; r < rows.count; ++r) std::copy_n(x[r], outputs, result[r]);
    }
    if (spread_nan_) spread_nan(first, inputs, result, outputs);
  }

  Layers<T> layers_;
  std::vector<Stage<T>> stages_;
  bool spread_nan_;
  double cost_ = 1;
  Index chunk_;
};

}  // namespace

template <class T>
std::shared_ptr<Evaluator> make_forward(const Layers<T>& layers, bool always_spread_nan) {
  return std::make_shared<Forward<T>>(layers, always_spread_nan);
}

template std::shared_ptr<Evaluator> make_forward(const Layers<float>&, bool);
template std::shared_ptr<Evaluator> make_forward(const Layers<double>&, bool);

}  // namespace widenet
