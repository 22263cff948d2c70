// Matrices stored as panels of adjacent columns, which the product kernel reads without packing.
#pragma once

#include "runtime/buffer.hpp"

namespace widenet {

inline constexpr Index kPanel = 32;
// Rows pass through a factorisation in blocks of this many, so that a few panels fit in cache.
inline constexpr Index kBlockRows = 256;

// The threads worth waking for this many products of panels, each over `rows` rows.
int threads_for_panels(Index products, Index rows);

// Up to `capacity` rows, of which the first `rows` are in use.
class Panels {
 public:
  Panels(Index capacity, Index cols)
      : count(ceil_div(cols, kPanel)),
        rows(capacity),
        size_(capacity * kPanel),
        memory_(count * size_) {}

  RowSpan<double> operator[](Index panel) const {
    return {memory_.data() + panel * size_, kPanel, rows};
  }
  double& at(Index row, Index col) const { return (*this)[col / kPanel][row][col % kPanel]; }

  const Index count;
  Index rows;

 private:
  Index size_;
  Buffer<double> memory_;
};

// The upper triangle of a square matrix, in whole blocks. It starts as zeros.
class Upper {
 public:
  explicit Upper(Index size) : count(ceil_div(size, kPanel)), memory_(offset(count)) {}
  Upper(const Upper& other) : Upper(other.count * kPanel) { assign(other); }
  Upper(Upper&&) = default;

  // In both, `other` has the same size.
  void assign(const Upper& other) {
    std::copy_n(other.memory_.data(), offset(count), memory_.data());
  }
  void add(const Upper& other) {
    for (Index i = 0; i < offset(count); ++i) memory_.data()[i] += other.memory_.data()[i];
  }

  // The first `rows` rows of a panel.
  RowSpan<double> top(Index panel, Index rows) const {
    return {memory_.data() + offset(panel), kPanel, rows};
  }
  RowSpan<double> block(Index row_panel, Index panel) const {
    return top(panel, 0).slice({row_panel * kPanel, kPanel});
  }
  double& at(Index row, Index col) const { return top(col / kPanel, 0)[row][col % kPanel]; }

  // Adds the transpose of `rows` times `rows`.
  void add_gram(const Panels& rows);

  // Cholesky elimination of the first `pivots` rows. They become rows of the factor, and the rest
  // becomes the Schur complement. Gives false if a pivot is not positive.
  bool eliminate(Index pivots);

  // Replaces the first `cols` columns of x by the solution of U y = x, where U is the leading
  // triangle of x.count rows. The stride of x is a multiple of kPanel.
  void back_substitute(RowSpan<double> x, Index cols) const;
  // Replaces x, which is padded to whole panels, by the solution of U^T U y = x.
  void solve_both(double* x, Index size) const;

  const Index count;

 private:
  static Index offset(Index panel) { return panel * (panel + 1) / 2 * kPanel * kPanel; }

  Buffer<double> memory_;
};

}  // namespace widenet
