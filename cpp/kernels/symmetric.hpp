// Symmetric matrices. One triangle is computed and copied, so the symmetry is exact.
#pragma once

#include "kernels/pack.hpp"
#include "kernels/runs.hpp"
#include "kernels/typed_layer.hpp"

namespace widenet {

// A square tile of sums with this side, and its operands, fit in the vector registers.
inline constexpr int kGramSide = kTileVectors == 4 ? 4 : 3;

// Writes left[i] . right[k] to (row + i, col + k) of the square `gram`, and to its mirror image.
// A tile on the diagonal leaves out what is below it.
template <int Rows, int Cols, bool Diagonal, class T>
WIDENET_INLINE void gram_tile(RowSpan<const T> left, RowSpan<const T> right, Index row, Index col,
                              RowSpan<T> gram) {
  Pack<T> sums[Rows][Cols];
  WIDENET_UNROLL
  for (int n = 0; n < Rows * Cols; ++n) sums[n / Cols][n % Cols] = 0;
  for (Index j = 0; j < left.stride; j += kLanes<T>) {
    Pack<T> columns[Cols];
    WIDENET_UNROLL
    for (int k = 0; k < Cols; ++k) columns[k] = Pack<T>::load(right[col + k] + j);
    WIDENET_UNROLL
    for (int i = 0; i < Rows; ++i) {
      const auto factor = Pack<T>::load(left[i] + j);
      WIDENET_UNROLL
      for (int k = Diagonal ? i : 0; k < Cols; ++k)
        sums[i][k] = madd(factor, columns[k], sums[i][k]);
    }
  }
  WIDENET_UNROLL
  for (int i = 0; i < Rows; ++i) {
    WIDENET_UNROLL
    for (int k = Diagonal ? i : 0; k < Cols; ++k) {
      gram[row + i][col + k] = gram[col + k][row + i] = simd::predux(sums[i][k].part[0]);
    }
  }
}

// gram[i][k] = the sum over j of weights[j] rows[i][j] rows[k][j].
// The rows are whole vectors, `rows.stride` long. Long sums are cut into runs, added in double.
template <class T>
void weighted_gram(RowSpan<const T> rows, const T* weights, RowSpan<T> gram, Totals<T>& totals) {
  constexpr Index run = kBlockVectors * kLanes<T>;
  constexpr Index kRowsWorthAPoll = 256;
  alignas(kCacheLine) T memory[kGramSide * run];
  const bool is_long = rows.stride > run;
  if (is_long) totals.reset(gram.count, gram.count, nullptr);
  for (Index first = 0; first < rows.stride; first += run) {
    const RowSpan<const T> part = rows.from_column(first);
    in_pieces<kGramSide>(rows.count, [&](Index i, auto height) {
      if (rows.count >= kRowsWorthAPoll) poll_interrupt();
      using P = Pack<T, height>;
      const RowSpan<T> band{memory, std::min(run, rows.stride - first), height};
      for (Index j = 0; j < band.stride; j += kLanes<T>) {
        const P weighted = P::load(part[i] + j, part.stride) * P::load(weights + first + j, 0);
        weighted.store(band.data + j, band.stride);
      }
      gram_tile<height, height, true, T>(band, part, i, i, gram);
      if constexpr (height == kGramSide) {
        in_pieces<kGramSide>(rows.count - i - height, [&](Index k, auto width) {
          gram_tile<kGramSide, width, false, T>(band, part, i, i + kGramSide + k, gram);
        });
      }
    });
    if (is_long) totals.add(gram);
  }
  if (is_long) totals.round_to(gram);
}

// Writes the row-major square matrix whose upper triangle is given.
template <class T>
void mirror(RowSpan<const T> upper, T* out) {
  constexpr Index lanes = kLanes<T>;
  const Index n = upper.count;
  for (Index top = 0; top < n; top += lanes) {
    // The last band overlaps the one before it, so that its blocks are whole too.
    const Index first = std::max<Index>(std::min(top, n - lanes), 0), left = first / lanes * lanes;
    for (Index col = 0; col < left; col += lanes) {
      simd::PacketBlock<Packet<T>, lanes> block;
      WIDENET_UNROLL
      for (Index i = 0; i < lanes; ++i)
        block.packet[i] = simd::ploadu<Packet<T>>(upper[col + i] + first);
      simd::ptranspose(block);
      WIDENET_UNROLL
      for (Index i = 0; i < lanes; ++i) simd::pstoreu(out + (first + i) * n + col, block.packet[i]);
    }
    for (Index i = top; i < std::min(top + lanes, n); ++i) {
      for (Index k = left; k < i; ++k) out[i * n + k] = upper[k][i];
      std::copy(upper[i] + i, upper[i] + n, out + i * n + i);
    }
  }
}

}  // namespace widenet
