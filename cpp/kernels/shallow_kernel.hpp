// A hidden layer and its one output in a single loop. The neurons never leave the registers.
#pragma once

#include "kernels/activation_kernels.hpp"
#include "kernels/tiles.hpp"

namespace widenet {

template <class T, class Function>
class ShallowKernel {
 public:
  // Each point has one running vector, which takes the neurons in order however many points share
  // a tile. So its bits are its own.
  static void run(Rows<const T> x, const Neurons<T>& neurons, T start, Rows<T> sums) {
    for (Index first = 0; first < x.count; first += kPoints) {
      const Rows<const T> points = x.slice({first, std::min(kPoints, x.count - first)});
      Packet<T> running[kPoints];
      std::fill_n(running, points.count, simd::pset1<Packet<T>>(0));
      in_pieces<kTileVectors>(ceil_div(neurons.count, kLanes<T>), [&](Index vector, auto vectors) {
        add_panel<kShallowPoints, vectors>(points, neurons, vector * kLanes<T>, running);
      });
      for (Index p = 0; p < points.count; ++p)
        sums[first + p][0] = start + simd::predux(running[p]);
    }
  }

 private:
  // One panel of weights stays in the first-level cache while this many points pass it.
  static constexpr Index kPoints = 96;

  template <int Points, int Vectors>
  EIGEN_DONT_INLINE static void add_panel(Rows<const T> x, const Neurons<T>& neurons, Index first,
                                          Packet<T>* running) {
    using P = Pack<T, Vectors>;
    constexpr Index width = Vectors * kLanes<T>;
    const Index inputs = neurons.inputs, padding = first + width - neurons.count;
    const T* const weights = neurons.panels + first * inputs;
    const T *const bias = neurons.bias + first, *const readout = neurons.readout + first;
    Index row = 0;
    for (; row + Points <= x.count; row += Points) {
      P z[Points];
      WIDENET_UNROLL
      for (int p = 0; p < Points; ++p) z[p] = P::load(bias);
      add_scaled_rows(z, [&](int p, Index k) { return x[row + p][k]; }, weights, width, inputs);
      // An infinite input makes NaN in the lanes past the end, which a zero weight would keep.
      if (padding > 0) [[unlikely]] {
        const Packet<T> mask = Pack<T>::first_lanes(kLanes<T> - padding).part[0];
        WIDENET_UNROLL
        for (int p = 0; p < Points; ++p)
          z[p].part[Vectors - 1] = simd::pand(z[p].part[Vectors - 1], mask);
      }
      WIDENET_UNROLL
      for (int p = 0; p < Points; ++p) add_terms(z[p], P::load(readout), running[row + p]);
    }
    if constexpr (Points > 1) {
      if (row < x.count) {
        add_panel<Points / 2, Vectors>(x.slice({row, x.count - row}), neurons, first,
                                       running + row);
      }
    }
  }

  template <class P>
  WIDENET_INLINE static void add_terms(const P& z, const P& weights, Packet<T>& running) {
    Packet<T> sum = running;
    if constexpr (requires { Function::reciprocal(z); }) {
      const P terms = weights / Function::reciprocal(z);
      WIDENET_UNROLL
      for (int i = 0; i < P::kParts; ++i) sum = simd::padd(sum, terms.part[i]);
    } else {
      const P values = Function::value(z);
      WIDENET_UNROLL
      for (int i = 0; i < P::kParts; ++i) sum = simd::pmadd(values.part[i], weights.part[i], sum);
    }
    running = sum;
  }
};

}  // namespace widenet
