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
  static void run(RowSpan<const T> x, const Neurons<T>& neurons, T start, RowSpan<T> sums) {
    for (Index first = 0; first < x.count; first += kPoints) {
      const RowSpan<const T> points = x.slice({first, std::min(kPoints, x.count - first)});
      const Index spare = points.count % kShallowPoints, whole = points.count - spare;
      Packet<T> running[kPoints];
      std::fill_n(running, whole + (spare ? kShallowPoints : 0), simd::pset1<Packet<T>>(0));
      if (whole) add_neurons<kShallowPoints>(points.slice({0, whole}), neurons, running);
      if (spare)
        add_neurons<kShallowPoints>(points.slice({whole, spare}), neurons, running + whole);
      for (Index p = 0; p < points.count; ++p)
        sums[first + p][0] = start + simd::predux(running[p]);
    }
  }

 private:
  // One panel of weights stays in the first-level cache while this many points pass it.
  static constexpr Index kPoints = 96;
  static_assert(kPoints % kShallowPoints == 0);

  // The points fill whole tiles, or part of one. Only a few sizes of tile are compiled.
  template <int Points>
  static void add_neurons(RowSpan<const T> x, const Neurons<T>& neurons, Packet<T>* running) {
    if constexpr (Points > 1) {
      if (x.count <= Points / 2) return add_neurons<Points / 2>(x, neurons, running);
    }
    const Index vectors = ceil_div(neurons.count, kLanes<T>), whole = vectors / kTileVectors;
    add_panels<Points, kTileVectors>(x, neurons, 0, whole, running);
    with_constant<kTileVectors - 1>(vectors % kTileVectors, [&](auto last_vectors) {
      add_panels<Points, last_vectors>(x, neurons, whole * kTileVectors * kLanes<T>, 1, running);
    });
  }

  template <int Points, int Vectors>
  EIGEN_DONT_INLINE static void add_panels(RowSpan<const T> x, Neurons<T> neurons, Index first,
                                           Index panels, Packet<T>* running) {
    using P = Pack<T, Vectors>;
    constexpr Index width = Vectors * kLanes<T>;
    // A tile that is not full repeats its last point.
    Index offsets[Points];
    WIDENET_UNROLL
    for (int p = 0; p < Points; ++p) offsets[p] = std::min<Index>(p, x.count - 1) * x.stride;
    for (; panels > 0; --panels, first += width) {
      const T* const weights = neurons.panels + first * neurons.inputs;
      const Index padding = first + width - neurons.count;
      for (Index row = 0; row < x.count; row += Points) {
        P z[Points];
        WIDENET_UNROLL
        for (int p = 0; p < Points; ++p) z[p] = P::load(neurons.bias + first);
        const auto coordinate = [&](int p, Index k) { return x[row][offsets[p] + k]; };
        add_scaled_rows(z, coordinate, weights, width, neurons.inputs);
        // A zero weight would keep a NaN or an infinity from the lanes past the end. Every
        // activation is finite at 1.
        if (padding > 0) [[unlikely]] {
          const Packet<T> mask = Pack<T>::first_lanes(kLanes<T> - padding).part[0];
          const Packet<T> one = simd::pandnot(simd::pset1<Packet<T>>(1), mask);
          WIDENET_UNROLL
          for (P& sums : z) {
            sums.part[Vectors - 1] = simd::por(simd::pand(sums.part[Vectors - 1], mask), one);
          }
        }
        WIDENET_UNROLL
        for (int p = 0; p < Points; ++p) {
          add_terms(z[p], P::load(neurons.readout + first), running[row + p]);
        }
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
