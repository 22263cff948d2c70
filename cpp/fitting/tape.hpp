// Reverse-mode differentiation of dense layers by their weights, a block of rows at a time.
//
// Each neuron has a line of memory with one entry for each row, so narrow and mixed layers fill
// whole vectors. A derivative row carries a tangent forward beside its point, and its result is the
// derivative along that tangent. The derivative of a row's result by the weight from input j to
// neuron h is then
//     adjoints[h] inputs[j] + rate_adjoints[h] rates[j],
// where only derivative rows have the second term.
#pragma once

#include <vector>

#include "fitting/features.hpp"
#include "kernels/layers.hpp"

namespace widenet {

struct LayerView {
  MatrixView weights;  // (H, k + 1), with the biases last.
  ActivationNames activation;
};

// A weight's place.
struct WeightIndex {
  Index layer, neuron, input;
};

// Layers whose weights are numbered in row-major order, one layer after another.
class LayerStack {
 public:
  struct Layer {
    Index width, inputs, first_weight;  // `inputs` counts the constant that carries the bias.
    std::vector<double> weights;
    std::vector<const Activation<double>*> activations;
  };

  // Throws std::invalid_argument unless the shapes agree and every activation is elementwise.
  LayerStack(Index inputs, const std::vector<LayerView>& views);

  Index depth() const { return std::ssize(layers); }
  Index width() const { return layers.back().width; }
  WeightIndex locate(Index weight) const;

  std::vector<Layer> layers;
  Index size = 0;
};

class Tape {
 public:
  // What enters a layer, and the derivatives by its arguments. The last holds the stack's outputs.
  struct Stage {
    RowSpan<double> inputs, rates, adjoints, rate_adjoints;
    RowSpan<double> slopes, bends;  // s'(z), and s''(z) times the rate of z.
  };

  // With `is_differentiated` false, only the forward pass may be used.
  Tape(const LayerStack& stack, const WeightedRows& table, bool is_differentiated = true);

  // Returns the rows of the table that the block holds.
  Range forward(Index block);

  // The caller writes the derivatives by the last layer's results here, and then goes backward.
  RowSpan<double> seeds() const { return stages_[stack_.depth() - 1].adjoints; }
  void backward();

  const Stage& operator[](Index layer) const { return stages_[layer]; }

  Index rows = 0;
  bool has_tangents = false;

 private:
  void activate(Index layer);

  const LayerStack& stack_;
  const WeightedRows& table_;
  bool needs_slopes_;
  Buffer<double> memory_;
  std::vector<Stage> stages_;
};

// Writes the last layer's (n, H + 1) values and (k, H + 1) rates, each with the constant's column.
// They are the points and tangents of a table for whatever follows.
void write_forward(const LayerStack& stack, const WeightedRows& table, double* values,
                   double* rates);

// Writes the sum over the rows of scale^2 J^T target, where J is the Jacobian by the stack's
// weights of its results times the (H, m) readout. With residuals as the targets, that is minus
// half the gradient of the loss.
void write_descent(const LayerStack& stack, const WeightedRows& table, const MatrixView& readout,
                   double* out);

}  // namespace widenet
