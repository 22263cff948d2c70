// The features of a hidden layer on a table, and their derivatives by its weights, a block of rows
// at a time.
//
// With activation s and weights w, a neuron's feature on a value row at x is s(w . x). On a
// derivative row it is the derivative of that along the row's tangent t: s'(w . x) (w . t).
#pragma once

#include <string>

#include "fitting/panels.hpp"
#include "kernels/activation_kernels.hpp"

namespace widenet {

// Rows of a least-squares problem. Each is multiplied by its scale.
struct WeightedRows {
  MatrixView points;    // (n, d + 1). The last column is ones, and carries the bias.
  MatrixView targets;   // (n, m)
  MatrixView scales;    // (n, 1)
  MatrixView tangents;  // (k, d + 1), for the last k rows, which are derivative rows. The last
                        // column is zeros.

  // No block has rows of both kinds.
  Index value_rows() const { return points.rows - tangents.rows; }
  Index value_blocks() const { return ceil_div(value_rows(), kBlockRows); }
  Index blocks() const { return value_blocks() + ceil_div(tangents.rows, kBlockRows); }
};

// Up to kBlockRows rows of a table, converted and contiguous. The targets are scaled.
class Block {
 public:
  explicit Block(const WeightedRows& table) : table_(table) {}
  void load(Index index);

  bool has_tangents() const { return tangents.count > 0; }

  RowSpan<double> points{}, targets{}, scales{}, tangents{};

 private:
  const WeightedRows& table_;
  Buffer<double> memory_[4];
};

// Column 0 is the constant 1, and column 1 + h is neuron h.
class Features {
 public:
  // `hidden` is (H, d + 1). Throws std::invalid_argument unless the shapes agree.
  Features(const WeightedRows& table, const MatrixView& hidden, const std::string& activation);

  // The transpose of a matrix that has a row for each neuron, in the same columns as the features.
  static Panels by_neuron(const MatrixView& matrix);

  // Writes one panel of a block's scaled features, padded with zeros.
  void write(const Block& block, Index panel, RowSpan<double> to) const;

  // Writes the factors of their derivatives by a neuron's weights, which are
  // of_point x + of_tangent t. `of_tangent` is written only if the block has tangents.
  void write_slopes(const Block& block, Index panel, RowSpan<double> of_point,
                    RowSpan<double> of_tangent) const;

  const Index columns;

 private:
  // Writes map(w . x) times the rows' scales, and `constant` times them in the constant's column.
  void write_scaled(const Block& block, Index panel, Activation<double>::Map map, double constant,
                    RowSpan<double> to) const;
  // Multiplies by w . t.
  void times_rates(const Block& block, Index panel, RowSpan<double> to) const;

  const Activation<double>& activation_;
  Panels weights_;
};

}  // namespace widenet
