// A regular grid on a box, and the two networks that are built on one.
#pragma once

#include <memory>
#include <vector>

#include "runtime/evaluator.hpp"

namespace widenet {

// The steepness of each tower's own sigmoid. A tower that is off leaks exp(-64) of its height.
inline constexpr double kGateSteepness = 128;
// A sigmoid counts as exactly 0 or 1 once its argument is this far from zero: exp(-40) = 4e-18.
inline constexpr double kSaturation = 40;
// An axis's steepness times its cell size is between this and twice this. The sigmoids then switch
// within a thousandth of a cell: they add that little to the error bound, and that few points need
// more than a table look-up.
inline constexpr double kLeastCellSteepness = 65536;

// Rounds a double, or a pack of them, to the digits of T by Veltkamp's splitting.
template <class T, class Real>
Real round_to(const Real& x) {
  if constexpr (std::is_same_v<T, double>) return x;
  const Real scaled = x * Real((1 << 29) + 1);
  return scaled - (scaled - x);
}

struct Axis {
  double low, high;
  int cells;
  double step, inverse_step;
  // Of the sigmoids on this axis. It is a power of two, so that steepness * x - steepness * node
  // has no rounding error near the node in any runtime, however far the box is from the origin.
  double steepness;

  // Node j of 0..cells, rounded as the weights of a network in T hold it.
  template <class T>
  double node(int j) const {
    return round_to<T>(j == cells ? high : low + j * step);
  }
};

class Grid {
 public:
  // Towers stand on the cells and are sampled at the centres. Hats stand on the nodes.
  enum class Kind { towers, hats };

  // Throws std::invalid_argument if `dtype` cannot tell the nodes apart.
  Grid(Kind kind, const std::vector<double>& low, const std::vector<double>& high,
       const std::vector<int>& cells, Dtype dtype);

  Index dimension() const { return std::ssize(axes); }
  Index samples_along(Index axis) const { return axes[axis].cells + (kind == Kind::hats); }
  // Writes the row-major (count, dimension) coordinates of a range of samples.
  void sample_points(Range range, double* out) const;

  Kind kind;
  Dtype dtype;
  std::vector<Axis> axes;
  // Samples are in row-major order: the last axis runs fastest.
  std::vector<Index> strides;
  Index samples;
};

// `values` is row-major (grid.samples, outputs) in the grid's dtype. It must outlive the network.
std::shared_ptr<Network> make_towers(const Grid& grid, const void* values, Index outputs);
std::shared_ptr<Network> make_hats(const Grid& grid, const void* values, Index outputs);

}  // namespace widenet
