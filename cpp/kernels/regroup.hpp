// Copies of mixed layers in which neurons of one activation are together, so that any pattern runs
// at the speed of plain layers. Only the order of the next layer's sums changes.
#pragma once

#include "kernels/typed_layer.hpp"

namespace widenet {

// Some neurons of a layer, and the next layer's weights on them.
template <class T>
struct Branch {
  std::shared_ptr<const TypedLayer<T>> hidden;
  std::shared_ptr<const WeightMatrix<T>> readout;
};

// Whether the layer is mixed and wide enough to repay a copy, and both are dense.
template <class T>
bool should_regroup(const TypedLayer<T>& hidden, const TypedLayer<T>& next);

// A plain layer for each activation. The branches add up to the next layer's sums.
template <class T>
std::vector<Branch<T>> split_by_activation(const TypedLayer<T>& hidden, const TypedLayer<T>& next);

// Replaces the two layers by equivalent ones, with the first's neurons sorted by activation.
template <class T>
void sort_by_activation(std::shared_ptr<const TypedLayer<T>>& hidden,
                        std::shared_ptr<const TypedLayer<T>>& next);

}  // namespace widenet
