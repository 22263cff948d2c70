// Backpropagation of the mean squared error through dense layers, and Adam.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/layers.hpp"

namespace widenet {

// Parameters cross this interface in one array: each layer's row-major weight, then its bias.
// Results do not depend on the number of threads.
class Trainer {
 public:
  virtual ~Trainer() = default;

  virtual Index size() const = 0;
  virtual void set_parameters(const double* parameters) = 0;
  virtual void get_parameters(double* parameters) = 0;

  // Gives the loss on these rows, and writes its gradient unless `gradient` is null.
  virtual double loss(const MatrixView& x, const MatrixView& y, double* gradient) = 0;

  // Takes a step for each `batch` of the rows in `order`, and gives the mean loss before each.
  virtual double adam_epoch(const MatrixView& x, const MatrixView& y,
                            std::span<const std::int64_t> order, Index batch, double rate) = 0;
};

// `sizes` is the number of inputs, and then each layer's outputs.
std::shared_ptr<Trainer> make_trainer(const std::vector<Index>& sizes,
                                      const std::vector<ActivationNames>& activations, Dtype dtype);

}  // namespace widenet
