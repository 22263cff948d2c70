// ReLU hats on a grid, evaluated locally.
//
// Only d + 1 hats are non-zero at a point. They stand on the path through its cell that starts at
// the lowest corner and steps along each axis, in order of the point's progress along that axis.
#include "towers/grid.hpp"
#include "towers/local_network.hpp"

namespace widenet {
namespace {

template <class T>
class Hats {
 public:
  using Scalar = T;
  struct Scratch {
    Buffer<double> progress, slopes;
    Buffer<Index> steps;
  };

  Hats(const Grid& grid, const void* values, Index outputs)
      : grid_(grid), values_(static_cast<const T*>(values)), outputs_(outputs) {}

  double cost() const { return static_cast<double>((grid_.dimension() + 1) * outputs_); }

  template <bool Jacobian>
  void run(Rows<const double> x, T* out, Scratch& scratch) const {
    const Index d = grid_.dimension(), n = x.count;
    // An extra row of zeros ends the path.
    const Rows<double> progress = scratch.progress.rows(d + 1, n);
    const Rows<Index> steps = scratch.steps.rows(d + 1, n);
    const Rows<double> slopes = scratch.slopes.rows(Jacobian ? d : 0, n);
    std::fill_n(progress[d], n, 0.0);
    std::fill_n(steps[d], n, 0);
    Index corner[kBatch] = {};
    for (Index i = 0; i < d; ++i) {
      locate<Jacobian>(i, x[i], n, corner, progress[i], Jacobian ? slopes[i] : nullptr);
      std::fill_n(steps[i], n, grid_.strides[i]);
    }
    for (Index i = 1; i < d; ++i) {
      for (Index k = i; k > 0; --k) order(progress[k - 1], progress[k], steps[k - 1], steps[k], n);
    }
    if constexpr (Jacobian) {
      differentiate(corner, steps, slopes, n, out);
    } else {
      add_hats(corner, progress, steps, n, out);
    }
  }

 private:
  // Finds each point's cell on axis i, its progress through that cell, and d(progress)/dx.
  template <bool Jacobian>
  void locate(Index i, const double* __restrict x, Index n, Index* __restrict corner,
              double* __restrict progress, double* __restrict slope) const {
    const Axis axis = grid_.axes[i];
    const int stride = static_cast<int>(grid_.strides[i]);
    const double low = axis.template node<T>(0), high = axis.template node<T>(axis.cells);
    for (Index p = 0; p < n; ++p) {
      const double position = (x[p] - axis.low) * (1 / axis.step);
      const int cell = static_cast<int>(clamp_index(position, 0, axis.cells - 1));
      const double left = axis.template node<T>(cell), right = axis.template node<T>(cell + 1);
      progress[p] = (clamp_index(x[p], low, high) - left) / (right - left);
      corner[p] += cell * stride;
      if constexpr (Jacobian) slope[p] = (x[p] >= low) & (x[p] <= high) ? 1 / (right - left) : 0;
    }
  }

  // Puts the larger progress first, and its step with it.
  static void order(double* __restrict first, double* __restrict second,
                    Index* __restrict first_step, Index* __restrict second_step, Index n) {
    for (Index p = 0; p < n; ++p) {
      const double a = first[p], b = second[p];
      const Index swap = (first_step[p] ^ second_step[p]) & -Index{a < b};
      first[p] = std::max(a, b);
      second[p] = std::min(a, b);
      first_step[p] ^= swap;
      second_step[p] ^= swap;
    }
  }

  void add_hats(Index* __restrict corner, Rows<const double> progress, Rows<const Index> steps,
                Index n, T* __restrict out) const {
    double heights[kBatch];
    for (Index k = 0; k <= grid_.dimension(); ++k) {
      for (Index p = 0; p < n; ++p) heights[p] = (k == 0 ? 1 : progress[k - 1][p]) - progress[k][p];
      if (outputs_ == 1) {
        for (Index p = 0; p < n; ++p) out[p] += static_cast<T>(heights[p]) * values_[corner[p]];
      } else {
        for (Index p = 0; p < n; ++p) {
          for (Index o = 0; o < outputs_; ++o) {
            out[p * outputs_ + o] += static_cast<T>(heights[p]) * values_[corner[p] * outputs_ + o];
          }
        }
      }
      for (Index p = 0; p < n; ++p) corner[p] += steps[k][p];
    }
  }

  void differentiate(Index* corner, Rows<const Index> steps, Rows<const double> slopes, Index n,
                     T* out) const {
    const Index d = grid_.dimension();
    for (Index k = 0; k < d; ++k) {
      for (Index p = 0; p < n; ++p) {
        Index axis = 0;
        for (const Index stride : grid_.strides) axis += stride > steps[k][p];
        const T* from = values_ + corner[p] * outputs_;
        const T* to = values_ + (corner[p] += steps[k][p]) * outputs_;
        for (Index o = 0; o < outputs_; ++o) {
          out[(p * outputs_ + o) * d + axis] = static_cast<T>((to[o] - from[o]) * slopes[axis][p]);
        }
      }
    }
  }

  Grid grid_;
  const T* values_;
  Index outputs_;
};

}  // namespace

std::shared_ptr<Network> make_hats(const Grid& grid, const void* values, Index outputs) {
  return make_local<Hats>(grid.dtype, grid.dimension(), outputs, grid, values, outputs);
}

}  // namespace widenet
