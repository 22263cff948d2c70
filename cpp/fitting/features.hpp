// The features of a hidden layer on a table, a block of rows at a time.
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
  Range block(Index index) const {
    const Index past = index - value_blocks();
    return past < 0 ? Range{0, value_rows()}.piece(index, kBlockRows)
                    : Range{value_rows(), tangents.rows}.piece(past, kBlockRows);
  }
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

  // Writes one panel of a block's scaled features, padded with zeros.
  void write(const Block& block, Index panel, RowSpan<double> to) const;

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
