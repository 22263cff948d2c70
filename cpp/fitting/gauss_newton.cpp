#include "fitting/gauss_newton.hpp"

#include <cmath>
#include <limits>
#include <stdexcept>

#include "kernels/products.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

// The Gram matrix of [features, padding, derivatives by the free weights]. The
// derivatives leave out the readout, so that one matrix serves every output.
Upper gram(const WeightedRows& table, const Features& features,
           const std::vector<std::int64_t>& free_weights) {
  const Index size = std::ssize(free_weights), inputs = table.points.cols;
  const Index start = ceil_div(features.columns, kPanel), panels = ceil_div(size, kPanel);
  Upper sums(start * kPanel + size);
  Block block(table);
  Panels rows(kBlockRows, start * kPanel + size), slopes(kBlockRows, features.columns);
  Panels tangent_slopes(table.tangents.rows ? kBlockRows : 0, features.columns);
  parallel_for(table.blocks(), 1, [&](Index index, int) {
    block.load(index);
    rows.rows = slopes.rows = block.points.count;
    tangent_slopes.rows = block.tangents.count;
    parallel_for(start, threads_for_panels(2 * start, rows.rows), [&](Index p, int) {
      features.write(block, p, rows[p]);
      features.write_slopes(block, p, slopes[p], tangent_slopes[p]);
    });
    parallel_for(panels, threads_for_panels(panels, rows.rows / 2), [&](Index p, int) {
      const Range weights = Range{0, size}.piece(p, kPanel);
      const double* slope[kPanel];
      Index axis[kPanel];
      const auto select = [&](const Panels& from) {
        for (Index j = 0; j < weights.count; ++j) {
          slope[j] = &from.at(0, 1 + free_weights[weights.first + j] / inputs);
          axis[j] = free_weights[weights.first + j] % inputs;
        }
      };
      select(slopes);
      const RowSpan<double> to = rows[start + p], x = block.points;
      for (Index r = 0; r < to.count; ++r) {
        for (Index j = 0; j < weights.count; ++j) to[r][j] = slope[j][r * kPanel] * x[r][axis[j]];
      }
      if (!block.has_tangents()) return;
      select(tangent_slopes);
      const RowSpan<double> t = block.tangents;
      for (Index r = 0; r < to.count; ++r) {
        for (Index j = 0; j < weights.count; ++j) to[r][j] += slope[j][r * kPanel] * t[r][axis[j]];
      }
    });
    sums.add_gram(rows);
  });
  return sums;
}

}  // namespace

void write_descent(const WeightedRows& table, const MatrixView& hidden,
                   const std::string& activation, const MatrixView& readout, double* out) {
  const Index outputs = table.targets.cols;
  if (readout.rows != hidden.rows || readout.cols != outputs) {
    throw std::invalid_argument("the readout does not fit the hidden layer");
  }
  const Features features(table, hidden, activation);
  const Panels v = Features::by_neuron(readout);
  // Each share of the blocks has its own sums, which are added in order.
  constexpr Index kShares = 8;
  const Index each = ceil_div(table.blocks(), kShares);
  std::vector<Panels> sums;
  for (Index share = 0; share < kShares; ++share) sums.emplace_back(hidden.cols, features.columns);
  parallel_for(kShares, threads_for_panels(v.count, table.points.rows), [&](Index share, int) {
    Block block(table);
    const Panels slopes(kBlockRows, 2 * kPanel), pulls(kBlockRows, kPanel);
    for (Index index = share * each; index < std::min(table.blocks(), (share + 1) * each);
         ++index) {
      block.load(index);
      const Index rows = block.points.count;
      for (Index p = 0; p < v.count; ++p) {
        const RowSpan<double> of_point = slopes[0].slice({0, rows}),
                              of_tangent = slopes[1].slice({0, rows}),
                              pull = pulls[0].slice({0, rows});
        features.write_slopes(block, p, of_point, of_tangent);
        multiply<double>(Strided<double>::of(block.targets), v[p], kPanel, Update::set, pull);
        const auto add = [&](RowSpan<double> factors, RowSpan<double> vectors) {
          for (Index i = 0; i < rows * kPanel; ++i) factors.data[i] *= pull.data[i];
          multiply<double>(Strided<double>::transpose_of(vectors), factors, kPanel, Update::add,
                           sums[share][p]);
        };
        add(of_point, block.points);
        if (block.has_tangents()) add(of_tangent, block.tangents);
      }
    }
  });
  for (Index h = 0; h < hidden.rows; ++h) {
    for (Index i = 0; i < hidden.cols; ++i) {
      double total = 0;
      for (const Panels& sum : sums) total += sum.at(i, 1 + h);
      out[h * hidden.cols + i] = total;
    }
  }
}

GaussNewton::GaussNewton(const WeightedRows& table, const MatrixView& hidden,
                         const std::string& activation, const MatrixView& readout,
                         const std::vector<std::int64_t>& free_weights, double ridge)
    : size(std::ssize(free_weights)), matrix_(size), factor_(size) {
  const Index outputs = table.targets.cols;
  const auto outside = [&](std::int64_t i) { return i < 0 || i >= hidden.rows * hidden.cols; };
  if (readout.rows != hidden.rows || readout.cols != outputs ||
      std::ranges::any_of(free_weights, outside)) {
    throw std::invalid_argument("the readout or the free weights do not fit the hidden layer");
  }
  const Features features(table, hidden, activation);
  Upper sums = gram(table, features, free_weights);
  const Index start = round_up(features.columns, kPanel);

  Buffer<double> memory;
  const RowSpan<double> v = memory.rows(size, outputs);
  for (Index i = 0; i < size; ++i) {
    readout.copy({free_weights[i] / hidden.cols, 1}, {0, outputs}, v[i], outputs);
  }

  // The features are nearly dependent, so the ridge is at least the Gram matrix's own rounding.
  const double rounding =
      4 * std::numeric_limits<double>::epsilon() * static_cast<double>(features.columns + 16);
  for (Index i = 0; i < start; ++i) {
    sums.at(i, i) += i < features.columns ? ridge * ridge + rounding * sums.at(i, i) : 1;
  }
  if (!sums.eliminate(start)) return;  // Only overflow does this. Steps then follow the gradient.
  parallel_ranges(size, static_cast<double>(size * outputs), [&](Range columns) {
    for (Index i = 0; i < columns.first + columns.count; ++i) {
      for (Index j = std::max(i, columns.first); j < columns.first + columns.count; ++j) {
        double coupling = 0;
        for (Index o = 0; o < outputs; ++o) coupling += v[i][o] * v[j][o];
        matrix_.at(i, j) = coupling * sums.at(start + i, start + j);
      }
    }
  });
}

void GaussNewton::merge(const GaussNewton& other) {
  if (other.size != size) throw std::invalid_argument("the matrices do not fit together");
  for (Index i = 0; i < size; ++i) {
    for (Index j = i; j < size; ++j) matrix_.at(i, j) += other.matrix_.at(i, j);
  }
}

bool GaussNewton::factor(const double* damping) {
  factor_.assign(matrix_);
  for (Index i = 0; i < size; ++i) {
    factor_.at(i, i) += damping[i] + 1e-14 * std::abs(matrix_.at(i, i));
  }
  return factor_.eliminate(size);
}

void GaussNewton::solve(const double* rhs, double* out) const {
  const Buffer<double> x(round_up(size, kPanel));
  std::copy_n(rhs, size, x.data());
  factor_.solve_both(x.data(), size);
  std::copy_n(x.data(), size, out);
}

}  // namespace widenet
