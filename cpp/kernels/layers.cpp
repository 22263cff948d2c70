#include "kernels/layers.hpp"

#include <stdexcept>

#include "kernels/typed_layer.hpp"

namespace widenet {
namespace {

template <class T>
class LayeredNetwork final : public Network {
 public:
  explicit LayeredNetwork(Layers<T> layers)
      : Network(kDtypeOf<T>, layers.front()->inputs, layers.back()->outputs),
        layers_(std::move(layers)),
        forward_(make_forward(layers_)) {}

  void evaluate(const MatrixView& points, void* out) const override {
    forward_->evaluate(points, out);
  }
  std::shared_ptr<Evaluator> jacobian() const override { return make_jacobian(layers_); }
  std::shared_ptr<Evaluator> hessian() const override { return make_hessian(layers_); }

 private:
  Layers<T> layers_;
  std::shared_ptr<Evaluator> forward_;
};

template <class Matrix>
std::shared_ptr<Layer> layer_from(Matrix weight, const MatrixView& bias,
                                  const ActivationNames& activation, Dtype dtype) {
  return with_type(dtype, [&]<class T>(T) -> std::shared_ptr<Layer> {
    auto weights = make_weights<T>(std::move(weight));
    if (bias.rows != 1 || bias.cols != weights->shape.outputs) {
      throw std::invalid_argument("the bias needs one entry for each output");
    }
    return std::make_shared<TypedLayer<T>>(std::move(weights), bias, activation);
  });
}

}  // namespace

std::shared_ptr<Layer> make_layer(const MatrixView& weight, const MatrixView& bias,
                                  const ActivationNames& activation, Dtype dtype) {
  return layer_from(weight, bias, activation, dtype);
}

std::shared_ptr<Layer> make_layer(SparseMatrix weight, const MatrixView& bias,
                                  const ActivationNames& activation, Dtype dtype) {
  return layer_from(std::move(weight), bias, activation, dtype);
}

std::shared_ptr<Network> make_network(const std::vector<std::shared_ptr<Layer>>& layers) {
  if (layers.empty() || !layers.front()) throw std::invalid_argument("a network needs a layer");
  return with_type(layers.front()->dtype, [&]<class T>(T) -> std::shared_ptr<Network> {
    Layers<T> typed;
    for (const auto& layer : layers) {
      auto next = std::dynamic_pointer_cast<const TypedLayer<T>>(layer);
      if (!next || (!typed.empty() && next->inputs != typed.back()->outputs)) {
        throw std::invalid_argument("the layers do not fit together");
      }
      typed.push_back(std::move(next));
    }
    return std::make_shared<LayeredNetwork<T>>(std::move(typed));
  });
}

}  // namespace widenet
