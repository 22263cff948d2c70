// One dense layer during training: where its parameters lie, and its three products.
#pragma once

#include "kernels/layer_activation.hpp"
#include "kernels/pack.hpp"
#include "kernels/products.hpp"

namespace widenet {

// The weight is stored with its longer side along the vectors, so that no product wastes lanes on
// a few inputs or outputs. Padding, in the parameters and in every row, is zero.
template <class T>
class TrainedLayer {
 public:
  TrainedLayer(Index input_count, Index output_count, const ActivationNames& names, Index offset)
      : inputs(input_count),
        outputs(output_count),
        activation(names, outputs),
        by_input_(outputs >= inputs),
        stride_(spread_stride<T>(std::max(inputs, outputs))),
        weight_(offset),
        bias_(offset + std::min(inputs, outputs) * stride_) {}

  Index end() const { return bias_ + spread_stride<T>(outputs); }

  // Calls body(place) for each weight in row-major order, and then for each bias.
  template <class Body>
  void for_each_parameter(Body&& body) const {
    for (Index o = 0; o < outputs; ++o) {
      for (Index i = 0; i < inputs; ++i) {
        body(weight_ + (by_input_ ? i * stride_ + o : o * stride_ + i));
      }
    }
    for (Index o = 0; o < outputs; ++o) body(bias_ + o);
  }

  // Writes the layer's outputs, and their slopes unless `slopes` is null.
  void forward(const T* parameters, RowSpan<const T> x, RowSpan<T> y, T* slopes) const {
    if (by_input_) {
      for (Index r = 0; r < y.count; ++r) std::copy_n(parameters + bias_, y.stride, y[r]);
      multiply<T>(Strided<T>::of(x), weight(parameters), outputs, Update::add, y);
    } else {
      dot_rows<T>(x, weight(parameters), inputs, parameters + bias_, y);
    }
    const auto clear_padding = [&](RowSpan<T> rows) {
      for (Index r = 0; r < y.count; ++r) std::fill(rows[r] + outputs, rows[r + 1], T{0});
    };
    if (slopes && has_slopes()) {
      activation.map(&Activation<T>::slope, y, slopes, {0, outputs});
      clear_padding({slopes, y.stride, y.count});
    }
    activation.apply(y, {0, outputs});
    clear_padding(y);
  }

  // Turns derivatives by the outputs `y` into derivatives by the pre-activations.
  void through_activation(RowSpan<const T> y, const T* slopes, RowSpan<T> delta) const {
    if (has_slopes()) {
      for (Index i = 0; i < delta.count * delta.stride; ++i) delta.data[i] *= slopes[i];
    } else if (activation.is_softmax()) {
      for (Index r = 0; r < delta.count; ++r) {
        T mean = 0;
        for (Index o = 0; o < outputs; ++o) mean += y[r][o] * delta[r][o];
        for (Index o = 0; o < outputs; ++o) delta[r][o] = y[r][o] * (delta[r][o] - mean);
      }
    }
  }

  void write_gradient(RowSpan<const T> x, RowSpan<const T> delta, Update update,
                      T* gradient) const {
    const RowSpan<const T> across = by_input_ ? x : delta, along = by_input_ ? delta : x;
    multiply<T>(Strided<T>::transpose_of(across), along, std::max(inputs, outputs), update,
                weight(gradient));
    const T one = 1;
    multiply<T>({&one, 0, 0}, delta, outputs, update, {gradient + bias_, 0, 1});
  }

  void to_inputs(const T* parameters, RowSpan<const T> delta, RowSpan<T> by_inputs) const {
    if (by_input_) return dot_rows<T>(delta, weight(parameters), outputs, nullptr, by_inputs);
    multiply<T>(Strided<T>::of(delta), weight(parameters), inputs, Update::set, by_inputs);
  }

  const Index inputs;
  const Index outputs;
  const LayerActivation<T> activation;

 private:
  bool has_slopes() const { return !activation.is_identity() && !activation.is_softmax(); }

  template <class U>
  RowSpan<U> weight(U* parameters) const {
    return {parameters + weight_, stride_, std::min(inputs, outputs)};
  }

  bool by_input_;
  Index stride_, weight_, bias_;
};

}  // namespace widenet
