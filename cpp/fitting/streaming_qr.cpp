#include "fitting/streaming_qr.hpp"

#include <cmath>
#include <stdexcept>

#include "kernels/pack.hpp"
#include "kernels/products.hpp"
#include "runtime/parallel.hpp"

namespace widenet {
namespace {

using Factor = Strided<double>;
using Line = Pack<double, kPanel / kLanes<double>>;

// The reflections that clear one panel of new rows, as I - V T V^T. Column j of V has `heads[j]`
// in row j of the triangle, and the rest is what `find` leaves in column j of the panel.
class alignas(kCacheLine) Reflections {
 public:
  void find(RowSpan<double> diagonal, RowSpan<double> panel) {
    vectors_ = panel;
    std::fill_n(mixing_, kPanel * kPanel, 0.0);
    double dots[kPanel], steps[kPanel] = {};
    for (Index j = 0; j < kPanel; ++j) {
      // One pass finishes the reflection before, and takes this column's dot product with all.
      const Line step = Line::load(steps);
      const Index before = std::max<Index>(j - 1, 0);
      Line sum = 0;
      for (Index r = 0; r < panel.count; ++r) {
        const double factor = panel[r][before];
        const double entry = simd::pmadd(factor, steps[j], panel[r][j]);
        const Line row = madd(Line(factor), step, Line::load(panel[r]));
        row.store(panel[r]);
        sum = madd(Line(entry), row, sum);
      }
      sum.store(dots);
      std::fill_n(steps, kPanel, 0.0);
      heads_[j] = 0;
      if (!(dots[j] < kNegligible)) reflect(j, dots, diagonal[j], steps);
    }
  }

  // Reflects a later panel, together with its rows of the triangle.
  void apply(RowSpan<double> top, RowSpan<double> panel) const {
    alignas(kCacheLine) double memory[2][kPanel * kPanel];
    const RowSpan<double> dots{memory[0], kPanel, kPanel}, mixed{memory[1], kPanel, kPanel};
    for (Index i = 0; i < kPanel; ++i) (Line(heads_[i]) * Line::load(top[i])).store(dots[i]);
    multiply<double>(Factor::transpose_of(vectors_), panel, kPanel, Update::add, dots);
    multiply<double>({mixing_, 1, kPanel}, dots, kPanel, Update::set, mixed);
    multiply<double>(Factor::of(vectors_), mixed, kPanel, Update::subtract, panel);
    for (Index i = 0; i < kPanel; ++i) {
      madd(Line(-heads_[i]), Line::load(mixed[i]), Line::load(top[i])).store(top[i]);
    }
  }

 private:
  // A sum of squares below this has lost digits to underflow.
  static constexpr double kNegligible = 1e-280;

  void reflect(Index j, const double* dots, double* row, double* steps) {
    const double length = std::copysign(std::sqrt(row[j] * row[j] + dots[j]), row[j]);
    const double head = heads_[j] = row[j] + length;
    const double weight = 1 / (length * head);
    row[j] = -length;
    for (Index k = j + 1; k < kPanel; ++k) {
      steps[k] = -weight * (head * row[k] + dots[k]);
      row[k] += head * steps[k];
    }
    mixing_[j * kPanel + j] = weight;
    for (Index i = 0; i < j; ++i) {
      double sum = 0;
      for (Index k = i; k < j; ++k) sum += mixing_[i * kPanel + k] * dots[k];
      mixing_[i * kPanel + j] = -weight * sum;
    }
  }

  double mixing_[kPanel * kPanel];
  double heads_[kPanel];
  RowSpan<double> vectors_;
};

}  // namespace

void StreamingQR::absorb(const Panels& block, Index first) {
  Reflections reflections[2];
  const auto find = [&](Index p) { reflections[p % 2].find(factor_.block(p, p), block[p]); };
  find(first);
  for (Index p = first; p + 1 < block.count; ++p) {
    const Index later = block.count - p - 1;
    parallel_for(later, threads(2 * later, block.rows), [&](Index task, int) {
      const Index q = p + 1 + task;
      reflections[p % 2].apply(factor_.block(p, q), block[q]);
      // Finding the next reflections now keeps that serial step beside the other threads' work.
      if (task == 0) find(q);
    });
  }
}

void StreamingQR::add_features(const WeightedRows& table, const MatrixView& hidden,
                               const std::string& activation) {
  const Features features(table, hidden, activation);
  if (features.columns != unknowns || table.targets.cols != outputs) {
    throw std::invalid_argument("the rows do not fit the factorisation");
  }
  const auto add_blocks = [&](StreamingQR& qr, Range blocks) {
    Block block(table);
    Panels rows(kBlockRows, unknowns + outputs);
    const Index panels = ceil_div(unknowns, kPanel);
    parallel_for(blocks.count, 1, [&](Index index, int) {
      block.load(blocks.first + index);
      rows.rows = block.points.count;
      parallel_for(panels, qr.threads(panels, rows.rows),
                   [&](Index p, int) { features.write(block, p, rows[p]); });
      for (Index r = 0; r < rows.rows; ++r) {
        for (Index o = 0; o < outputs; ++o) rows.at(r, unknowns + o) = block.targets[r][o];
      }
      qr.absorb(rows, 0);
    });
  };
  const Range blocks{0, table.blocks()};
  if (!is_narrow()) return add_blocks(*this, blocks);

  // Threads take shares of the rows. The count depends only on the shape, which fixes the bits.
  const Index worthwhile = table.points.rows / (8 * (unknowns + outputs) + kBlockRows);
  const Index each = ceil_div(blocks.count, 2 * std::clamp<Index>(worthwhile / 4, 1, 8));
  if (blocks.count < 2) return add_blocks(*this, blocks);
  std::vector<StreamingQR> others(ceil_div(blocks.count, each) - 1, StreamingQR(unknowns, outputs));
  parallel_for(std::ssize(others) + 1, num_threads(), [&](Index share, int) {
    add_blocks(share == 0 ? *this : others[share - 1], blocks.piece(share, each));
  });
  for (const StreamingQR& other : others) merge(other);
}

int StreamingQR::threads(Index products, Index rows) const {
  return is_narrow() ? 1 : threads_for_panels(products, rows);
}

template <class Entry>
void StreamingQR::add_upper_rows(Index count, Entry&& entry) {
  const Index size = unknowns + outputs, step = is_narrow() ? 2 * kPanel : kBlockRows;
  Panels block(step, size);
  parallel_for(ceil_div(count, step), 1, [&](Index index, int) {
    const Range rows = Range{0, count}.piece(index, step);
    block.rows = rows.count;
    for (Index p = rows.first / kPanel; p < block.count; ++p) {
      for (Index r = 0; r < rows.count; ++r) {
        for (Index j = 0; j < kPanel; ++j) block[p][r][j] = entry(rows.first + r, p * kPanel + j);
      }
    }
    absorb(block, rows.first / kPanel);
  });
}

void StreamingQR::merge(const StreamingQR& other) {
  if (&other == this || other.unknowns != unknowns || other.outputs != outputs) {
    throw std::invalid_argument("the triangles do not fit together");
  }
  add_upper_rows(unknowns + outputs,
                 [&](Index i, Index j) { return j < i ? 0 : other.factor_.at(i, j); });
}

void StreamingQR::add_diagonal(const double* entries) {
  add_upper_rows(unknowns, [&](Index i, Index j) { return i == j ? entries[i] : 0; });
}

void StreamingQR::assign(const double* from) {
  const Index size = unknowns + outputs;
  for (Index i = 0; i < size; ++i) {
    for (Index j = i; j < size; ++j) factor_.at(i, j) = from[i * size + j];
  }
}

void StreamingQR::copy(double* out) const {
  const Index size = unknowns + outputs;
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j) out[i * size + j] = j < i ? 0 : factor_.at(i, j);
  }
}

template <class Entry>
void StreamingQR::solve_for(Index size, Index cols, Entry&& entry, double* out) const {
  Buffer<double> memory;
  const RowSpan<double> x = memory.rows(size, round_up(cols, kPanel));
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < cols; ++j) x[i][j] = entry(i, j);
  }
  factor_.back_substitute(x, cols);
  for (Index i = 0; i < size; ++i) std::copy_n(x[i], cols, out + i * cols);
}

void StreamingQR::solve(Index size, double* out) const {
  if (size > unknowns)
    throw std::invalid_argument("the factorisation has fewer unknowns than that");
  solve_for(size, outputs, [&](Index i, Index j) { return factor_.at(i, unknowns + j); }, out);
}

void StreamingQR::invert(double* out) const {
  solve_for(unknowns, unknowns, [](Index i, Index j) { return i == j ? 1.0 : 0.0; }, out);
}

}  // namespace widenet
