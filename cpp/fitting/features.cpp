#include "fitting/features.hpp"

#include <stdexcept>

#include "kernels/products.hpp"

namespace widenet {
namespace {

// The transpose of a matrix that has a row for each neuron, in the same columns as the features.
Panels by_neuron(const MatrixView& matrix) {
  Panels panels(matrix.cols, matrix.rows + 1);
  for (Index h = 0; h < matrix.rows && matrix.cols > 0; ++h) {
    matrix.transposed().copy({0, matrix.cols}, {h, 1}, &panels.at(0, h + 1), kPanel);
  }
  return panels;
}

}  // namespace

void Block::load(Index index) {
  const Index values = table_.value_rows();
  const Range rows = table_.block(index);
  const auto read = [&](const MatrixView& from, Buffer<double>& memory, Index skipped = 0) {
    const RowSpan<double> to = memory.rows(rows.count, from.cols);
    from.copy({rows.first - skipped, rows.count}, {0, from.cols}, to.data, to.stride);
    return to;
  };
  points = read(table_.points, memory_[0]);
  targets = read(table_.targets, memory_[1]);
  scales = read(table_.scales, memory_[2]);
  tangents = rows.first < values ? RowSpan<double>{} : read(table_.tangents, memory_[3], values);
  for (Index r = 0; r < rows.count; ++r) {
    for (Index o = 0; o < targets.stride; ++o) targets[r][o] *= *scales[r];
  }
}

Features::Features(const WeightedRows& table, const MatrixView& hidden,
                   const std::string& activation)
    : columns(hidden.rows + 1),
      activation_(Activation<double>::named(activation)),
      weights_(by_neuron(hidden)) {
  const Index rows = table.points.rows;
  if (activation_.is_softmax() || hidden.cols != table.points.cols || table.targets.rows != rows ||
      table.scales.rows != rows || table.scales.cols != 1 || table.tangents.rows > rows ||
      table.tangents.cols != hidden.cols) {
    throw std::invalid_argument("the table and the hidden layer do not fit together");
  }
}

void Features::write(const Block& block, Index panel, RowSpan<double> to) const {
  if (!block.has_tangents()) return write_scaled(block, panel, activation_.value, 1, to);
  write_scaled(block, panel, activation_.slope, 0, to);
  times_rates(block, panel, to);
}

void Features::write_scaled(const Block& block, Index panel, Activation<double>::Map map,
                            double constant, RowSpan<double> to) const {
  const Index used = Range{0, columns}.piece(panel, kPanel).count;
  multiply<double>(Strided<double>::of(block.points), weights_[panel], kPanel, Update::set, to);
  map(to.data, to.data, to.count * kPanel);
  for (Index r = 0; r < to.count; ++r) {
    const double scale = *block.scales[r];
    for (Index j = 0; j < kPanel; ++j) to[r][j] = j < used ? to[r][j] * scale : 0;
    if (panel == 0) to[r][0] = constant * scale;
  }
}

void Features::times_rates(const Block& block, Index panel, RowSpan<double> to) const {
  constexpr Index kRows = 32;
  alignas(kCacheLine) double memory[kRows * kPanel];
  for (Index index = 0; index < ceil_div(to.count, kRows); ++index) {
    const Range rows = Range{0, to.count}.piece(index, kRows);
    multiply<double>(Strided<double>::of(block.tangents.slice(rows)), weights_[panel], kPanel,
                     Update::set, {memory, kPanel, rows.count});
    for (Index i = 0; i < rows.count * kPanel; ++i) to[rows.first][i] *= memory[i];
  }
}

}  // namespace widenet
