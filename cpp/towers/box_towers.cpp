// Towers on arbitrary boxes. A tree of bounding boxes finds those near a point.
#include <numeric>
#include <stdexcept>

#include "towers/grid.hpp"
#include "towers/local_network.hpp"
#include "towers/scattered.hpp"

namespace widenet {
namespace {

template <class T>
class BoxTowers {
  static constexpr Index kLeaf = 4;

 public:
  using Scalar = T;
  static constexpr bool kCurved = true;
  struct Scratch {
    std::vector<double> point, sums, slopes, curvatures;
  };

  BoxTowers(const MatrixView& lower, const MatrixView& upper, const MatrixView& heights,
            const std::vector<double>& steepness)
      : count_(lower.rows), d_(lower.cols), outputs_(heights.cols), steepness_(steepness) {
    std::vector<double> boxes(count_ * 2 * d_);
    lower.copy({0, count_}, {0, d_}, boxes.data(), 2 * d_);
    upper.copy({0, count_}, {0, d_}, boxes.data() + d_, 2 * d_);
    while (leaves_ * kLeaf < count_) leaves_ *= 2;
    bounds_.resize(2 * leaves_ * 2 * d_);
    const std::vector<Index> order = build_tree(boxes);

    boxes_.resize(boxes.size());
    heights_.resize(count_ * outputs_);
    for (Index i = 0; i < count_; ++i) {
      std::copy_n(&boxes[order[i] * 2 * d_], 2 * d_, &boxes_[i * 2 * d_]);
      heights.copy({order[i], 1}, {0, outputs_}, &heights_[i * outputs_], 0);
    }
  }

  double cost() const { return 30 * static_cast<double>(d_); }

  template <int Order>
  void run(RowSpan<const double> x, T* out, Scratch& scratch) const {
    const Index width = outputs_ * derivatives<Order>(d_);
    scratch.point.resize(d_);
    scratch.slopes.resize(d_);
    scratch.curvatures.resize(d_);
    Index visited = 0;
    for (Index p = 0; p < x.count; ++p) {
      for (Index i = 0; i < d_; ++i) scratch.point[i] = x[i][p];
      scratch.sums.assign(width, 0);
      // Nodes are numbered as in a binary heap, from 1.
      Index pending[64] = {1}, depth = 1;
      while (depth > 0) {
        const Index node = pending[--depth];
        if (node < leaves_) {
          for (const Index child : {2 * node + 1, 2 * node}) {
            pending[depth] = child;
            depth += is_near(&bounds_[child * 2 * d_], scratch.point.data());
          }
        } else {
          const Range leaf = members(node - leaves_, leaves_);
          for (Index i = leaf.first; i < leaf.first + leaf.count; ++i) add<Order>(i, scratch);
        }
        // Boxes may overlap without limit, so one point can take long.
        if (++visited % 65536 == 0) poll_interrupt();
      }
      for (Index j = 0; j < width; ++j) out[p * width + j] = static_cast<T>(scratch.sums[j]);
    }
  }

 private:
  // The boxes under node `index` of a level that has `nodes` of them.
  Range members(Index index, Index nodes) const {
    const Index first = index * count_ / nodes;
    return {first, (index + 1) * count_ / nodes - first};
  }

  // Splits at the median along the axis where the boxes are most spread out for their size.
  std::vector<Index> build_tree(const std::vector<double>& boxes) {
    std::vector<Index> order(count_);
    std::iota(order.begin(), order.end(), 0);
    const int threads = threads_for(10 * static_cast<double>(count_));
    for (Index nodes = 1; nodes <= leaves_; nodes *= 2) {
      const Index stretch = ceil_div(nodes, 256);
      parallel_for(nodes / stretch, threads, [&](Index task, int) {
        std::vector<double> sizes(d_);
        for (Index index = task * stretch; index < (task + 1) * stretch; ++index) {
          const Range range = members(index, nodes);
          Index* const first = order.data() + range.first;
          const Index axis =
              enclose(boxes, first, range.count, &bounds_[(nodes + index) * 2 * d_], sizes);
          if (nodes == leaves_) continue;
          const auto centre = [&](Index i) {
            return boxes[i * 2 * d_ + axis] / 2 + boxes[i * 2 * d_ + d_ + axis] / 2;
          };
          std::nth_element(first, order.data() + members(2 * index + 1, 2 * nodes).first,
                           first + range.count,
                           [&](Index a, Index b) { return centre(a) < centre(b); });
        }
      });
    }
    return order;
  }

  // Writes the bounds of some boxes, with room for their sigmoids, and gives the axis to split.
  Index enclose(const std::vector<double>& boxes, const Index* members, Index count, double* bounds,
                std::vector<double>& sizes) const {
    std::fill_n(bounds, d_, HUGE_VAL);
    std::fill_n(bounds + d_, d_, -HUGE_VAL);
    std::fill(sizes.begin(), sizes.end(), 0.0);
    for (Index j = 0; j < count; ++j) {
      const double* box = &boxes[members[j] * 2 * d_];
      for (Index i = 0; i < d_; ++i) {
        bounds[i] = std::min(bounds[i], box[i]);
        bounds[d_ + i] = std::max(bounds[d_ + i], box[d_ + i]);
        sizes[i] += box[d_ + i] - box[i];
      }
    }
    for (Index i = 0; i < d_; ++i) {
      sizes[i] /= bounds[d_ + i] - bounds[i];
      bounds[i] -= kSaturation / steepness_[i];
      bounds[d_ + i] += kSaturation / steepness_[i];
    }
    return std::min_element(sizes.begin(), sizes.end()) - sizes.begin();
  }

  bool is_near(const double* bounds, const double* point) const {
    bool near = true;
    for (Index i = 0; i < d_; ++i) near &= (bounds[i] <= point[i]) & (point[i] <= bounds[d_ + i]);
    return near;
  }

  template <int Order>
  void add(Index index, Scratch& scratch) const {
    const double* box = &boxes_[index * 2 * d_];
    double shortfall = 0;
    for (Index i = 0; i < d_; ++i) {
      const double above = steepness_[i] * (scratch.point[i] - box[i]);
      const double below = steepness_[i] * (box[d_ + i] - scratch.point[i]);
      // The faces of a box are far enough apart that at most one of them is switching.
      const double z = std::min(above, below);
      if (!(z > -kSaturation)) return;
      const double missing = z < kSaturation ? sigmoid(-z) : 0;
      shortfall += missing;
      if (Order > 0) {
        scratch.slopes[i] = (above < below ? 1 : -1) * steepness_[i] * missing * sigmoid(z);
        scratch.curvatures[i] = std::abs(scratch.slopes[i]) * (2 * missing - 1) * steepness_[i];
      }
    }
    const double z = kGateSteepness * (0.5 - shortfall);
    const double gate = shortfall > 0 ? sigmoid(z) : 1;
    for (Index o = 0; o < outputs_; ++o) {
      const double term = heights_[index * outputs_ + o] * gate;
      if constexpr (Order == 1) {
        for (Index i = 0; i < d_; ++i) {
          scratch.sums[o * d_ + i] += term * kGateSteepness * sigmoid(-z) * scratch.slopes[i];
        }
      } else if constexpr (Order == 2) {
        const double first = term * kGateSteepness * sigmoid(-z), second = first * gate_bend(z);
        for (Index i = 0; i < d_; ++i) {
          double* const row = &scratch.sums[(o * d_ + i) * d_];
          for (Index k = 0; k < d_; ++k) row[k] += second * (scratch.slopes[i] * scratch.slopes[k]);
          row[i] += first * scratch.curvatures[i];
        }
      } else {
        scratch.sums[o] += term;
      }
    }
  }

  Index count_, d_, outputs_, leaves_ = 1;
  std::vector<double> steepness_;
  // Each box is its lower corner and then its upper one.
  std::vector<double> bounds_, boxes_, heights_;
};

}  // namespace

std::shared_ptr<Network> make_box_towers(const MatrixView& lower, const MatrixView& upper,
                                         const MatrixView& heights,
                                         const std::vector<double>& steepness, Dtype dtype) {
  if (lower.cols < 1 || upper.rows != lower.rows || upper.cols != lower.cols ||
      heights.rows != lower.rows || heights.cols < 1 || std::ssize(steepness) != lower.cols) {
    throw std::invalid_argument("the corners, heights and steepness do not fit together");
  }
  return make_local<BoxTowers>(dtype, lower.cols, heights.cols, lower, upper, heights, steepness);
}

}  // namespace widenet
