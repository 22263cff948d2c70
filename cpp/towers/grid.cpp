#include "towers/grid.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>

namespace widenet {
namespace {

template <class T>
Axis make_axis(std::size_t index, double low, double high, int cells) {
  using Limits = std::numeric_limits<T>;
  const double step = (high - low) / cells;
  const double size = std::max(std::abs(low), std::abs(high));
  const double smallest = std::max<double>(4 * Limits::epsilon() * size, 1e6 * Limits::min());
  if (cells < 1 || !(step > smallest) || !(size < Limits::max() / 1e6)) {
    throw std::invalid_argument("float" + std::to_string(8 * sizeof(T)) + " cannot resolve " +
                                std::to_string(cells) + " cells on axis " + std::to_string(index) +
                                ": use fewer cells, or shift and scale that axis");
  }
  return {low, high, cells, step, 1 / step, std::ldexp(kLeastCellSteepness, -std::ilogb(step))};
}

}  // namespace

Grid::Grid(Kind grid_kind, const std::vector<double>& low, const std::vector<double>& high,
           const std::vector<int>& cells, Dtype precision)
    : kind(grid_kind), dtype(precision), strides(cells.size()), samples(1) {
  if (cells.empty() || low.size() != cells.size() || high.size() != cells.size()) {
    throw std::invalid_argument("a grid needs bounds and a cell count for each axis");
  }
  for (std::size_t i = 0; i < cells.size(); ++i) {
    axes.push_back(
        with_type(dtype, [&]<class T>(T) { return make_axis<T>(i, low[i], high[i], cells[i]); }));
  }
  for (Index i = dimension() - 1; i >= 0; --i) {
    strides[i] = samples;
    samples *= Index{axes[i].cells} + (kind == Kind::hats);
    if (samples >= std::numeric_limits<int>::max()) {
      throw std::invalid_argument("a grid holds fewer than 2^31 samples");
    }
  }
}

void Grid::sample_points(Range range, double* out) const {
  const Index d = dimension();
  const auto coordinate = [&](Index i, int j) {
    const Axis& axis = axes[i];
    return kind == Kind::hats ? axis.node<double>(j) : axis.low + (j + 0.5) * axis.step;
  };
  std::vector<int> position(d);
  std::vector<double> point(d);
  for (Index i = 0; i < d; ++i) {
    position[i] = static_cast<int>(range.first / strides[i] % samples_along(i));
    point[i] = coordinate(i, position[i]);
  }
  for (Index row = 0; row < range.count; ++row) {
    for (Index i = 0; i < d; ++i) out[row * d + i] = point[i];
    for (Index i = d - 1; i >= 0; --i) {
      if (++position[i] == samples_along(i)) position[i] = 0;
      point[i] = coordinate(i, position[i]);
      if (position[i] > 0) break;
    }
  }
}

}  // namespace widenet
