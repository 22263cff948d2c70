// The types that cross the boundary of the core. Nothing here depends on the instruction set.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

namespace widenet {

using Index = std::ptrdiff_t;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

// The indices first, first + 1, ..., first + count - 1.
struct Range {
  Index first;
  Index count;

  // Piece number `index` when this range is cut into pieces of `size`.
  Range piece(Index index, Index size) const {
    return {first + index * size, std::min(size, count - index * size)};
  }
};

enum class Dtype { float32, float64 };

template <class T>
inline constexpr Dtype kDtypeOf = std::is_same_v<T, float> ? Dtype::float32 : Dtype::float64;

// Calls `body` with a value of the C++ type that `dtype` names.
template <class Body>
auto with_type(Dtype dtype, Body&& body) {
  return dtype == Dtype::float32 ? body(float{}) : body(double{});
}

// Someone else's matrix, read-only. Strides count elements and may have any sign.
struct MatrixView {
  const void* data;
  Dtype dtype;
  Index rows;
  Index cols;
  Index row_stride;
  Index col_stride;

  template <class T>
  static MatrixView row_major(const T* data, Index rows, Index cols) {
    return {data, kDtypeOf<T>, rows, cols, cols, 1};
  }

  MatrixView slice(Range row_range) const {
    const Index bytes = row_range.first * row_stride * (dtype == Dtype::float32 ? 4 : 8);
    return {static_cast<const char*>(data) + bytes,
            dtype,
            row_range.count,
            cols,
            row_stride,
            col_stride};
  }

  MatrixView transposed() const { return {data, dtype, cols, rows, col_stride, row_stride}; }

  // Converts a block to T. Element (i, j) of the block goes to to[i * to_stride + j].
  template <class T>
  void copy(Range row_range, Range col_range, T* to, Index to_stride) const {
    with_type(dtype, [&](auto type) {
      const auto* from = static_cast<const decltype(type)*>(data) + row_range.first * row_stride +
                         col_range.first * col_stride;
      for (Index i = 0; i < row_range.count; ++i) {
        for (Index j = 0; j < col_range.count; ++j) {
          to[i * to_stride + j] = static_cast<T>(from[i * row_stride + j * col_stride]);
        }
      }
    });
  }
};

// A box of points, with one bound of each kind for each coordinate. NaN counts as inside.
struct Box {
  std::vector<double> low, high;

  // The first row of `points` that is outside, or -1.
  Index first_outside(const MatrixView& points) const;
};

// A way to compute a network. It is immutable, so any number of threads may call it at once.
class Evaluator {
 public:
  Evaluator(Dtype precision, Index input_count, Index output_count)
      : dtype(precision), inputs(input_count), outputs(output_count) {}
  virtual ~Evaluator() = default;

  // `points` is (n, inputs). `out` is row-major (n, outputs), in this evaluator's dtype.
  // The bits of a row depend on that point alone: not on the others, and not on the threads.
  virtual void evaluate(const MatrixView& points, void* out) const = 0;

  // The same, but gives false, and leaves `out` undefined, if a point is outside `box`.
  virtual bool evaluate_inside(const MatrixView& points, const Box& box, void* out) const {
    if (box.first_outside(points) >= 0) return false;
    evaluate(points, out);
    return true;
  }

  const Dtype dtype;
  const Index inputs;
  const Index outputs;
};

class Network : public Evaluator {
 public:
  using Evaluator::Evaluator;

  // An evaluator of the (outputs, inputs) derivatives at each point, flattened row by row.
  // It borrows from this network, which must outlive it.
  virtual std::shared_ptr<Evaluator> jacobian() const = 0;
  // Likewise for the (outputs, inputs, inputs) second derivatives, which are exactly symmetric.
  virtual std::shared_ptr<Evaluator> hessian() const = 0;
};

}  // namespace widenet
