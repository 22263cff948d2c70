// ReLU hats on a grid, evaluated locally.
//
// Only d + 1 hats are non-zero at a point. They stand on the path through its cell that starts at
// the lowest corner and steps along each axis, in order of the point's progress along that axis.
#include "towers/grid_vectors.hpp"
#include "towers/local_network.hpp"

namespace widenet {
namespace {

template <class T>
class Hats {
 public:
  using Scalar = T;
  static constexpr bool kCurved = false;
  struct Scratch {
    Buffer<double> heights, corners, slopes;
  };

  Hats(const Grid& grid, const void* values, Index outputs)
      : grid_(grid), values_(static_cast<const T*>(values)), outputs_(outputs) {}

  double cost() const { return static_cast<double>((grid_.dimension() + 1) * outputs_); }

  template <int Order>
  void run(RowSpan<const double> x, T* out, Scratch& scratch) const {
    unrolled_if_small(grid_.dimension(), [&](auto d) { run_in<Order == 1>(d, x, out, scratch); });
  }

 private:
  template <bool Jacobian>
  void run_in(auto d, RowSpan<const double> x, T* out, Scratch& scratch) const {
    // Row k of `heights` and `corners` is hat k of the path.
    const RowSpan<double> heights = scratch.heights.rows(d + 1, x.stride);
    const RowSpan<double> corners = scratch.corners.rows(d + 1, x.stride);
    const RowSpan<double> slopes = scratch.slopes.rows(Jacobian ? d : 0, x.stride);
    for (Index p = 0; p < x.count; p += kGroup) {
      find_path<Jacobian>(d, x.from_column(p), heights.from_column(p), corners.from_column(p),
                          Jacobian ? slopes.from_column(p) : slopes);
    }
    if constexpr (Jacobian) {
      differentiate(corners, slopes, x.count, out);
    } else {
      add_hats(d, heights, corners, x.count, out);
    }
  }

  // For one group of points. `slopes` gets the derivative of the progress along each axis.
  template <bool Jacobian>
  WIDENET_INLINE void find_path(auto d, RowSpan<const double> x, RowSpan<double> heights,
                                RowSpan<double> corners, RowSpan<double> slopes) const {
    // Until the path is known, these rows hold the axes so far, sorted by falling progress.
    const RowSpan<double> progresses = heights, steps = corners;
    Doubles corner = kFirstSample;
    for (Index i = 0; i < d; ++i) {
      const Axis& axis = grid_.axes[i];
      const Doubles given = Doubles::load(x[i]);
      const Doubles low = round_to<T>(axis.low), high = round_to<T>(axis.high);
      const Doubles cell = nearest_index(axis, given, 0.5, 0, axis.cells - 1);
      const Doubles left = inner_node<T>(axis, cell);
      const Doubles right = select(cell < axis.cells - 1, inner_node<T>(axis, cell + 1), high);
      if constexpr (Jacobian) {
        and_not(1 / (right - left), (given < low) | (high < given)).store(slopes[i]);
      }
      Doubles progress = (clamp(given, low, high) - left) / (right - left);
      Doubles step = static_cast<double>(grid_.strides[i]);
      corner = madd(cell, step, corner);
      for (Index k = 0; k < i; ++k) {
        const Doubles other = Doubles::load(progresses[k]), other_step = Doubles::load(steps[k]);
        const Doubles swap = (step ^ other_step) & (other < progress);
        max(other, progress).store(progresses[k]);
        (other_step ^ swap).store(steps[k]);
        progress = min(other, progress);
        step = step ^ swap;
      }
      progress.store(progresses[i]);
      step.store(steps[i]);
    }

    Doubles before = 1;
    for (Index k = 0; k <= d; ++k) {
      const Doubles progress = k < d ? Doubles::load(progresses[k]) : 0;
      const Doubles step = k < d ? Doubles::load(steps[k]) : 0;
      (before - progress).store(heights[k]);
      corner.store(corners[k]);
      prefetch_group(values_, outputs_, corners[k]);
      before = progress;
      corner = corner + step;
    }
  }

  void add_hats(auto d, RowSpan<const double> heights, RowSpan<const double> corners, Index n,
                T* out) const {
    const auto add = [&](auto outputs) {
      for (Index p = 0; p < n; ++p) {
        for (Index o = 0; o < outputs; ++o) {
          const auto hat = [&](Index k) {
            return heights[k][p] * values_[sample_number(corners[k][p]) * outputs + o];
          };
          double sum = hat(0);
          for (Index k = 1; k <= d; ++k) sum += hat(k);
          out[p * outputs + o] = static_cast<T>(sum);
        }
      }
    };
    outputs_ == 1 ? add(std::integral_constant<Index, 1>{}) : add(outputs_);
  }

  void differentiate(RowSpan<const double> corners, RowSpan<const double> slopes, Index n,
                     T* out) const {
    const Index d = grid_.dimension();
    for (Index k = 0; k < d; ++k) {
      for (Index p = 0; p < n; ++p) {
        const Index from = sample_number(corners[k][p]), to = sample_number(corners[k + 1][p]);
        Index axis = 0;
        for (const Index stride : grid_.strides) axis += stride > to - from;
        for (Index o = 0; o < outputs_; ++o) {
          const T rise = values_[to * outputs_ + o] - values_[from * outputs_ + o];
          out[(p * outputs_ + o) * d + axis] = static_cast<T>(rise * slopes[axis][p]);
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
