#include "fitting/gauss_newton.hpp"

#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <stdexcept>

#include "kernels/products.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

// Up to this many columns, threads take shares of the rows, each with its own matrix.
constexpr Index kMostColumnsToShare = 1024;
// A share has at least this many blocks, which pay for clearing and adding its matrix.
constexpr Index kBlocksInShare = 4, kMostShares = 8;

// A column of the Jacobian on one block: left[0] right[0], plus left[1] right[1] with tangents.
struct Column {
  const double *left[2], *right[2];
};

void write_panel(std::span<const Column> columns, bool has_tangents, RowSpan<double> to) {
  for (int term = 0; term <= has_tangents; ++term) {
    // A cache line of each factor at a time, which the compiler multiplies as one vector.
    constexpr Index kRun = kCacheLine / sizeof(double);
    for (Index first = 0; first < to.count; first += kRun) {
      alignas(kCacheLine) double products[kPanel][kRun] = {};
      for (Index j = 0; j < std::ssize(columns); ++j) {
        const double *a = columns[j].left[term] + first, *b = columns[j].right[term] + first;
        for (Index r = 0; r < kRun; ++r) products[j][r] = a[r] * b[r];
      }
      for (Index r = 0; r < kRun; ++r) {
        double* const row = to[first + r];
        for (Index j = 0; j < kPanel; ++j) row[j] = products[j][r] + (term ? row[j] : 0);
      }
    }
  }
}

// The Gram matrix of [features, padding, derivatives by the weights], with `features` columns of
// the first kind. The derivatives are of the last layer's results times `seed`.
Upper gram(const LayerStack& stack, const WeightedRows& table, const std::vector<double>& seed,
           const std::vector<WeightIndex>& weights, Index features) {
  const Index start = round_up(features, kPanel), size = start + std::ssize(weights);
  const auto add_blocks = [&](Upper& sums, Range blocks) {
    Tape tape(stack, table);
    Panels rows(kBlockRows, size);
    alignas(kCacheLine) double scales[kBlockRows] = {}, zeros[kBlockRows] = {};
    const Tape::Stage& last = tape[stack.depth()];
    std::vector<Column> columns(size, {{zeros, zeros}, {zeros, zeros}});
    for (Index i = 0; const auto [l, neuron, input] : weights) {
      Column& column = columns[start + i++] = {{tape[l].adjoints[neuron]}, {tape[l].inputs[input]}};
      if (!table.tangents.rows) continue;
      column.left[1] = tape[l].rate_adjoints[neuron];
      column.right[1] = tape[l].rates[input];
    }
    parallel_for(blocks.count, 1, [&](Index index, int) {
      table.scales.copy(tape.forward(blocks.first + index), {0, 1}, scales, 1);
      rows.rows = tape.rows;
      for (Index h = 0; h < stack.width(); ++h) {
        for (Index r = 0; r < tape.rows; ++r) tape.seeds()[h][r] = seed[h] * scales[r];
      }
      tape.backward();
      for (Index h = 0; h < features; ++h) {
        columns[h].left[0] = scales;
        columns[h].right[0] = (tape.has_tangents ? last.rates : last.inputs)[h];
      }
      parallel_for(rows.count, threads_for_panels(rows.count, rows.rows / 2), [&](Index p, int) {
        const Range some = Range{0, size}.piece(p, kPanel);
        write_panel(std::span(columns).subspan(some.first, some.count), tape.has_tangents, rows[p]);
      });
      sums.add_gram(rows);
    });
  };

  // The count depends only on the shape, which fixes the bits. An even one suits two cores.
  const Index pairs = std::clamp<Index>(table.blocks() / (2 * kBlocksInShare), 1, kMostShares / 2);
  const Index shares = size > kMostColumnsToShare || table.blocks() < 2 ? 1 : 2 * pairs;
  std::vector<std::unique_ptr<Upper>> sums(shares);
  parallel_for(shares, num_threads(), [&](Index share, int) {
    const Index first = share * table.blocks() / shares;
    sums[share] = std::make_unique<Upper>(size);
    add_blocks(*sums[share], {first, (share + 1) * table.blocks() / shares - first});
  });
  for (Index share = 1; share < shares; ++share) sums[0]->add(*sums[share]);
  return std::move(*sums[0]);
}

// Leaves the Schur complement after the features. Only overflow makes this fail.
bool project(Upper& sums, Index features, double ridge) {
  // The features are nearly dependent, so the ridge is at least the Gram matrix's own rounding.
  const double rounding =
      4 * std::numeric_limits<double>::epsilon() * static_cast<double>(features + 16);
  const Index start = round_up(features, kPanel);
  for (Index i = 0; i < start; ++i) {
    sums.at(i, i) += i < features ? ridge * ridge + rounding * sums.at(i, i) : 1;
  }
  return sums.eliminate(start);
}

}  // namespace

GaussNewton::GaussNewton(const LayerStack& stack, const WeightedRows& table,
                         const MatrixView& readout, const std::vector<std::int64_t>& free_weights,
                         std::optional<double> ridge)
    : size(std::ssize(free_weights)), matrix_(size), factor_(size) {
  const Index width = stack.width(), outputs = readout.cols;
  if (size == 0 || readout.rows != width || table.scales.rows != table.points.rows ||
      table.scales.cols != 1) {
    throw std::invalid_argument("the readout or the table does not fit the layers");
  }
  std::vector<WeightIndex> weights;
  for (const std::int64_t weight : free_weights) weights.push_back(stack.locate(weight));
  std::vector<double> v(width * outputs), seed(width, 1.0);
  readout.copy({0, width}, {0, outputs}, v.data(), outputs);
  const Index features = ridge ? width + 1 : 0, start = round_up(features, kPanel);

  // A weight of the last layer reaches the outputs only through its own neuron. If all are such,
  // the derivatives leave out the readout, and one Gram matrix serves every output.
  const auto is_last = [&](WeightIndex weight) { return weight.layer == stack.depth() - 1; };
  const bool is_shared = outputs > 1 && std::ranges::all_of(weights, is_last);
  const auto coupling = [&](Index i, Index j) {
    const double* const row = v.data() + weights[i].neuron * outputs;
    return std::inner_product(row, row + outputs, v.data() + weights[j].neuron * outputs, 0.0);
  };
  for (Index pass = 0; pass < (is_shared ? 1 : outputs); ++pass) {
    for (Index h = 0; h < width && !is_shared; ++h) seed[h] = v[h * outputs + pass];
    Upper sums = gram(stack, table, seed, weights, features);
    if (ridge && !project(sums, features, *ridge)) continue;  // Steps then follow the gradient.
    const auto each = static_cast<double>(size * (is_shared ? outputs : 1)) / 2;
    parallel_ranges(size, each, [&](Range rows) {
      for (Index i = rows.first; i < rows.first + rows.count; ++i) {
        for (Index j = i; j < size; ++j) {
          matrix_.at(i, j) += (is_shared ? coupling(i, j) : 1) * sums.at(start + i, start + j);
        }
      }
    });
  }
}

void GaussNewton::merge(const GaussNewton& other) {
  if (other.size != size) throw std::invalid_argument("the matrices do not fit together");
  matrix_.add(other.matrix_);
}

void GaussNewton::write_diagonal(double* out) const {
  for (Index i = 0; i < size; ++i) out[i] = matrix_.at(i, i);
}

bool GaussNewton::factor(const double* damping) {
  factor_.assign(matrix_);
  for (Index i = 0; i < size; ++i) {
    factor_.at(i, i) += damping[i] + 1e-14 * std::abs(matrix_.at(i, i));
  }
  return factor_.eliminate(size);
}

void GaussNewton::write_corner(Index count, double* out) const {
  if (count > size) throw std::invalid_argument("the factor is smaller than that");
  for (Index i = size - count; i < size; ++i) {
    for (Index j = size - count; j < size; ++j) *out++ = j < i ? 0 : factor_.at(i, j);
  }
}

void GaussNewton::solve(const double* rhs, double* out) const {
  const Buffer<double> x(round_up(size, kPanel));
  std::copy_n(rhs, size, x.data());
  factor_.solve_both(x.data(), size);
  std::copy_n(x.data(), size, out);
}

}  // namespace widenet
