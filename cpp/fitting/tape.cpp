#include "fitting/tape.hpp"

#include <stdexcept>

#include "kernels/pack.hpp"
#include "kernels/products.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

using Factor = Strided<double>;

// One cache line more than a block, so that the lines of neurons fall in different cache sets.
constexpr Index kLine = kBlockRows + kCacheLine / sizeof(double);

// The shares of the rows depend only on the table, which fixes the bits.
constexpr Index kShares = 8;

// Calls body(share, thread, blocks) in parallel.
template <class Body>
void for_each_share(const LayerStack& stack, const WeightedRows& table, Body&& body) {
  const Index each = ceil_div(std::max<Index>(table.blocks(), 1), kShares);
  const auto work = static_cast<double>(table.points.rows * (stack.size / 8 + stack.width()));
  parallel_for(ceil_div(table.blocks(), each), threads_for(work), [&](Index share, int thread) {
    body(share, thread, Range{0, table.blocks()}.piece(share, each));
  });
}

// One tape for each thread that takes part.
class Tapes {
 public:
  Tapes(const LayerStack& stack, const WeightedRows& table, bool is_differentiated)
      : stack_(stack), table_(table), is_differentiated_(is_differentiated), tapes_(kMaxThreads) {}

  Tape& operator[](int thread) {
    auto& tape = tapes_[thread];
    if (!tape) tape = std::make_unique<Tape>(stack_, table_, is_differentiated_);
    return *tape;
  }

 private:
  const LayerStack& stack_;
  const WeightedRows& table_;
  bool is_differentiated_;
  std::vector<std::unique_ptr<Tape>> tapes_;
};

void read_columns(const MatrixView& from, Range rows, RowSpan<double> to) {
  from.transposed().copy({0, from.cols}, rows, to.data, to.stride);
  // Whole vectors are read, so what follows the last row must be harmless.
  for (Index j = 0; j < from.cols; ++j) {
    std::fill(to[j] + rows.count, to[j] + round_up(rows.count, kLanes<double>), 0.0);
  }
}

}  // namespace

LayerStack::LayerStack(Index inputs, const std::vector<LayerView>& views) {
  if (views.empty()) throw std::invalid_argument("there are no layers");
  for (const auto& [weights, activation] : views) {
    const bool is_mixed = activation.names.size() != 1;
    if (weights.cols != inputs || std::ssize(activation.choices) != is_mixed * weights.rows) {
      throw std::invalid_argument("the layers do not fit together");
    }
    Layer layer{weights.rows, inputs, size, std::vector<double>(weights.rows * inputs), {}};
    weights.copy({0, weights.rows}, {0, inputs}, layer.weights.data(), inputs);
    std::vector<const Activation<double>*> named;
    for (const auto& name : activation.names) {
      named.push_back(&Activation<double>::named(name));
      if (named.back()->is_softmax()) throw std::invalid_argument("softmax is not elementwise");
    }
    for (Index h = 0; h < layer.width; ++h) {
      layer.activations.push_back(named.at(is_mixed ? activation.choices[h] : 0));
    }
    size += layer.width * inputs;
    inputs = layer.width + 1;
    layers.push_back(std::move(layer));
  }
}

WeightIndex LayerStack::locate(Index weight) const {
  if (weight < 0 || weight >= size) throw std::invalid_argument("no such weight");
  Index l = depth() - 1;
  while (weight < layers[l].first_weight) --l;
  const Index place = weight - layers[l].first_weight;
  return {l, place / layers[l].inputs, place % layers[l].inputs};
}

Tape::Tape(const LayerStack& stack, const WeightedRows& table, bool is_differentiated)
    : stack_(stack), table_(table), needs_slopes_(is_differentiated), stages_(stack.depth() + 1) {
  const bool any_tangents = table.tangents.rows > 0;
  if (table.tangents.rows > table.points.rows || table.tangents.cols != table.points.cols) {
    throw std::invalid_argument("the tangents do not fit the points");
  }
  const auto lay_out = [&](double* start) {
    Index lines = 0;
    const auto take = [&](Index count) {
      lines += count;
      return RowSpan<double>{start ? start + (lines - count) * kLine : nullptr, kLine, count};
    };
    for (Index l = 0; l <= stack.depth(); ++l) {
      const Index inputs = l ? stack.layers[l - 1].width + 1 : stack.layers[0].inputs;
      const Index width = l < stack.depth() ? stack.layers[l].width : 0;
      const Index adjoints = width * is_differentiated;
      stages_[l] = {take(inputs),
                    take(inputs * any_tangents),
                    take(adjoints),
                    take(adjoints * any_tangents),
                    take(width * (is_differentiated || any_tangents)),
                    take(width * any_tangents)};
    }
    return lines * kLine;
  };
  lay_out(memory_.reserve(lay_out(nullptr)));
}

Range Tape::forward(Index block) {
  const Range range = table_.block(block);
  rows = range.count;
  has_tangents = range.first >= table_.value_rows();
  read_columns(table_.points, range, stages_[0].inputs);
  if (has_tangents) {
    read_columns(table_.tangents, {range.first - table_.value_rows(), rows}, stages_[0].rates);
  }
  for (Index l = 0; l < stack_.depth(); ++l) {
    const auto& layer = stack_.layers[l];
    const Factor weights{layer.weights.data(), layer.inputs, 1};
    const Range neurons{0, layer.width};
    const Stage &here = stages_[l], &next = stages_[l + 1];
    multiply<double>(weights, here.inputs, rows, Update::set, next.inputs.slice(neurons));
    if (has_tangents) {
      multiply<double>(weights, here.rates, rows, Update::set, next.rates.slice(neurons));
    }
    std::fill_n(next.inputs[layer.width], rows, 1.0);
    activate(l);
  }
  return range;
}

void Tape::activate(Index l) {
  const Stage &here = stages_[l], &next = stages_[l + 1];
  alignas(kCacheLine) double unused[kBlockRows];
  for (Index h = 0; h < stack_.layers[l].width; ++h) {
    const Activation<double>& function = *stack_.layers[l].activations[h];
    double* const z = next.inputs[h];
    if (has_tangents) {
      double *const slope = here.slopes[h], *const bend = here.bends[h],
                    *const rate = next.rates[h];
      function.jet(z, slope, bend, rows);
      for (Index r = 0; r < rows; ++r) {
        bend[r] *= rate[r];
        rate[r] *= slope[r];
      }
    } else if (needs_slopes_) {
      function.jet(z, here.slopes[h], unused, rows);
    } else {
      function.value(z, z, rows);
    }
  }
}

void Tape::backward() {
  for (Index l = stack_.depth() - 1; l >= 0; --l) {
    const auto& layer = stack_.layers[l];
    const Stage& here = stages_[l];
    const bool is_last = l == stack_.depth() - 1;
    for (Index h = 0; h < layer.width; ++h) {
      double* const adjoint = here.adjoints[h];
      const double* const slope = here.slopes[h];
      if (!has_tangents) {
        for (Index r = 0; r < rows; ++r) adjoint[r] *= slope[r];
        continue;
      }
      // The seeds of a derivative row are by the rates, and none are by the values.
      double* const of_rate = here.rate_adjoints[h];
      const double* const bend = here.bends[h];
      for (Index r = 0; r < rows; ++r) {
        const double by_rate = is_last ? adjoint[r] : of_rate[r];
        adjoint[r] = (is_last ? 0 : adjoint[r] * slope[r]) + by_rate * bend[r];
        of_rate[r] = by_rate * slope[r];
      }
    }
    if (l == 0) break;
    const Factor transposed{layer.weights.data(), 1, layer.inputs};
    multiply<double>(transposed, here.adjoints, rows, Update::set, stages_[l - 1].adjoints);
    if (has_tangents) {
      multiply<double>(transposed, here.rate_adjoints, rows, Update::set,
                       stages_[l - 1].rate_adjoints);
    }
  }
}

void write_forward(const LayerStack& stack, const WeightedRows& table, double* values,
                   double* rates) {
  Tapes tapes(stack, table, false);
  for_each_share(stack, table, [&](Index, int thread, Range blocks) {
    Tape& tape = tapes[thread];
    for (Index block = blocks.first; block < blocks.first + blocks.count; ++block) {
      const Range rows = tape.forward(block);
      const Tape::Stage& last = tape[stack.depth()];
      const auto write = [&](RowSpan<double> from, double* to) {
        for (Index r = 0; r < rows.count; ++r) {
          for (Index h = 0; h < from.count; ++h) *to++ = from[h][r];
        }
      };
      write(last.inputs, values + rows.first * last.inputs.count);
      if (tape.has_tangents) {
        write(last.rates, rates + (rows.first - table.value_rows()) * last.rates.count);
      }
    }
  });
}

void write_descent(const LayerStack& stack, const WeightedRows& table, const MatrixView& readout,
                   double* out) {
  const Index outputs = table.targets.cols, n = table.points.rows;
  if (readout.rows != stack.width() || readout.cols != outputs || table.targets.rows != n ||
      table.scales.rows != n || table.scales.cols != 1) {
    throw std::invalid_argument("the readout or the table does not fit the layers");
  }
  std::vector<double> v(readout.rows * outputs);
  readout.copy({0, readout.rows}, {0, outputs}, v.data(), outputs);
  std::vector<double> sums(kShares * stack.size);
  Tapes tapes(stack, table, true);
  for_each_share(stack, table, [&](Index share, int thread, Range blocks) {
    Tape& tape = tapes[thread];
    Buffer<double> memory[3];
    const RowSpan<double> pulls = memory[0].rows(outputs, kLine), scales = memory[1].rows(1, kLine);
    for (Index block = blocks.first; block < blocks.first + blocks.count; ++block) {
      const Range rows = tape.forward(block);
      read_columns(table.targets, rows, pulls);
      read_columns(table.scales, rows, scales);
      for (Index o = 0; o < outputs; ++o) {
        for (Index r = 0; r < rows.count; ++r) pulls[o][r] *= scales[0][r] * scales[0][r];
      }
      multiply<double>({v.data(), outputs, 1}, pulls, rows.count, Update::set, tape.seeds());
      tape.backward();
      for (Index l = 0; l < stack.depth(); ++l) {
        const auto& layer = stack.layers[l];
        const RowSpan<double> part = memory[2].rows(layer.width, layer.inputs);
        double* const sum = sums.data() + share * stack.size + layer.first_weight;
        const auto add = [&](RowSpan<double> adjoints, RowSpan<double> inputs) {
          for (Index j = 0; j < inputs.count; ++j) {  // The product reads whole vectors of these.
            std::fill(inputs[j] + rows.count, inputs[j] + round_up(rows.count, kLanes<double>),
                      0.0);
          }
          dot_rows<double>(adjoints, inputs, rows.count, nullptr, part);
          for (Index i = 0; i < layer.width * layer.inputs; ++i) sum[i] += part.data[i];
        };
        add(tape[l].adjoints, tape[l].inputs);
        if (tape.has_tangents) add(tape[l].rate_adjoints, tape[l].rates);
      }
    }
  });
  for (Index i = 0; i < stack.size; ++i) {
    out[i] = 0;
    for (Index share = 0; share < kShares; ++share) out[i] += sums[share * stack.size + i];
  }
}

}  // namespace widenet
