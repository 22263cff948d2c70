// What a layer does after its product: one activation, or one for each neuron.
//
// A neuron's result has the same bits either way, since both call the same loops. A vector of
// neurons that agree is mapped where it lies. The others are gathered, across points too, so a
// narrow layer fills whole vectors and no activation sees another's argument.
#pragma once

#include <vector>

#include "kernels/activation_kernels.hpp"
#include "kernels/layers.hpp"

namespace widenet {

template <class T>
class LayerActivation {
 public:
  // &Activation<T>::value, slope or curvature.
  using Formula = typename Activation<T>::Map Activation<T>::*;

  // Throws std::invalid_argument unless `names` suits a layer of this width.
  LayerActivation(const ActivationNames& names, Index width);

  bool is_identity() const { return is_identity_; }
  bool is_softmax() const { return groups_.front().function.is_softmax(); }
  bool is_mixed() const { return groups_.size() > 1; }
  bool is_piecewise_linear() const;
  // Null unless all the neurons share one.
  typename Activation<T>::Shallow shallow() const {
    return is_mixed() ? nullptr : groups_.front().function.shallow;
  }

  // In both, column 0 holds the first of `neurons`, which starts a whole vector.
  // Replaces arguments by activations. Softmax needs all the neurons.
  void apply(RowSpan<T> z, Range neurons) const;
  // Writes a formula of `z` to `to`, which has the same stride and may be the same. Not for
  // softmax.
  void map(Formula formula, RowSpan<const T> z, T* to, Range neurons) const;

  // Applies it to whole rows, and writes the derivatives with the same stride. Not for softmax.
  void apply_with_derivatives(RowSpan<T> z, Index width, T* slopes, T* curvatures) const;

  // The activation whose values are this formula. It has no derivatives of its own.
  LayerActivation with_values(Formula formula) const;

 private:
  struct Group {
    Activation<T> function;
    std::vector<Range> runs;       // Of whole vectors.
    std::vector<Index> scattered;  // Its other neurons, in order.
  };

  std::vector<Group> groups_;
  bool is_identity_;
};

}  // namespace widenet
