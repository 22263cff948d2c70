// Steps for the hidden weights of a shallow network whose readout is solved exactly after each
// (variable projection, with Kaufman's Jacobian).
#pragma once

#include <cstdint>
#include <vector>

#include "fitting/features.hpp"

namespace widenet {

// Writes minus half the gradient of the loss by the row-major hidden weights. The table's targets
// are the residuals, and `readout` is (H, m).
void write_descent(const WeightedRows& table, const MatrixView& hidden,
                   const std::string& activation, const MatrixView& readout, double* out);

// The normal equations at one point. Rounding in them only makes a step less good, since the
// caller judges each step by a QR solve.
class GaussNewton {
 public:
  // `readout` is (H, m), with penalty `ridge` on it. `free_weights` are flat indices into `hidden`.
  GaussNewton(const WeightedRows& table, const MatrixView& hidden, const std::string& activation,
              const MatrixView& readout, const std::vector<std::int64_t>& free_weights,
              double ridge);

  // Adds the matrix of other outputs, whose rows have scales of their own.
  void merge(const GaussNewton& other);
  // Factors the matrix plus diag(damping), and gives whether that is positive definite.
  bool factor(const double* damping);
  // Solves with the last factor.
  void solve(const double* rhs, double* out) const;

  const Index size;

 private:
  Upper matrix_, factor_;
};

}  // namespace widenet
