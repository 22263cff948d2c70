// The Gauss-Newton matrix of layers of any depth, followed by a linear readout.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fitting/tape.hpp"

namespace widenet {

// The normal equations at one point. Rounding in them only makes a step less good, since the
// caller judges each step by its residuals.
class GaussNewton {
 public:
  // `readout` is (H, m), and `free_weights` are the numbers of some of the stack's weights. The
  // table's targets are not read.
  //
  // Given a `ridge`, the readout is taken to be solved again after each step, with that penalty.
  // This is variable projection, with Kaufman's Jacobian. Otherwise the readout is fixed.
  GaussNewton(const LayerStack& stack, const WeightedRows& table, const MatrixView& readout,
              const std::vector<std::int64_t>& free_weights, std::optional<double> ridge);

  // Adds the matrix of other rows or outputs.
  void merge(const GaussNewton& other);
  void write_diagonal(double* out) const;
  // Factors the matrix plus diag(damping), and gives whether that is positive definite.
  bool factor(const double* damping);
  // Solves with the last factor.
  void solve(const double* rhs, double* out) const;
  // Writes the row-major last `count` rows and columns of that factor. Its Gram matrix is the Schur
  // complement of the last weights, once all the others have adapted.
  void write_corner(Index count, double* out) const;

  const Index size;

 private:
  Upper matrix_, factor_;
};

}  // namespace widenet
