// Taylor models: enclosures of a function on a box, as a polynomial and a remainder.
#pragma once

#include <memory_resource>
#include <span>

#include "verify/functions.hpp"
#include "verify/monomials.hpp"

namespace widenet {

// The box is mapped into [-1, 1]^d. At each of its points where the function is defined, the
// function lies in `range`, and is within `remainder` of the polynomial.
struct TaylorModel {
  double* terms;  // The coefficients of the monomials up to `degree`.
  int degree;
  double remainder;
  Interval range;
  bool defined;  // True only if the function is defined on the whole box.
  double swing;  // At least the sum of the sizes of the coefficients, without the constant.
  // A guess at how much of the remainder each axis causes. It chooses splits, and proves nothing.
  double* blame;
  // Null, or a model of log |function|. Then the function is defined, and `range` leaves out zero.
  const TaylorModel* logarithm = nullptr;

  double size() const { return inflate(std::abs(terms[0]) + swing); }
};

// Arithmetic on models, for one thread. Models live until the next call of `start`.
class TaylorAlgebra {
 public:
  explicit TaylorAlgebra(const Monomials& table, bool with_logarithms = false,
                         bool economising = false);

  // Returns the models of the coordinates of a box.
  std::span<TaylorModel> start(std::span<const Interval> box);

  TaylorModel constant(const Interval& value);
  // A function that is known only by its range. `cause` has a weight for each axis, or is null.
  TaylorModel loose(const Interval& range, bool defined, const double* cause);
  // The same function, moved by up to `error` at each point, after which it lies in `range`.
  static TaylorModel perturbed(TaylorModel a, double error, const Interval& range);

  TaylorModel add(const TaylorModel& a, const TaylorModel& b) {
    return combine(a, 1, b, a.range + b.range);
  }
  TaylorModel subtract(const TaylorModel& a, const TaylorModel& b) {
    return combine(a, -1, b, a.range - b.range);
  }
  TaylorModel negate(const TaylorModel& a) { return subtract(constant(0), a); }
  TaylorModel multiply(const TaylorModel& a, const TaylorModel& b);
  TaylorModel divide(const TaylorModel& a, const TaylorModel& b);
  TaylorModel maximum(const TaylorModel& a, const TaylorModel& b);
  TaylorModel minimum(const TaylorModel& a, const TaylorModel& b);
  TaylorModel apply(const Function& f, const TaylorModel& a);
  // The same in place, and several times faster for each model.
  void apply_to_each(const Function& f, std::span<TaylorModel> models);
  // `a` where `condition` is 1, and `b` where it is 0.
  TaylorModel choose(const TaylorModel& condition, const TaylorModel& a, const TaylorModel& b);

  // A model of zeros, to be filled in and then passed to `finish`.
  TaylorModel blank(int degree);
  // Meets `range` with the polynomial's own, and drops a polynomial that does not help.
  TaylorModel finish(TaylorModel a, const Interval& range);
  // This is tighter than the model's own range, since even monomials have only one sign.
  Interval tight_range(const TaylorModel& a) const;
  // A cause for `loose`: shares each model's weight among the axes that move it.
  const double* cause_among(std::span<const TaylorModel> models, std::span<const double> weights);
  // Adds, for each axis, how much of the polynomial's variation involves it.
  void add_variation(const TaylorModel& a, double weight, double linear_weight, double* by_axis);

  template <class T>
  std::span<T> allocate(Index count, std::size_t alignment = alignof(T)) {
    return {static_cast<T*>(memory_.allocate(count * sizeof(T), alignment)),
            static_cast<std::size_t>(count)};
  }

  const Monomials& monomials;
  // The length of `blame`, which is zero at order 0.
  const Index axes;
  // Whether exponentials keep their logarithms, which only some problems have a use for.
  const bool follows_logarithms;
  // Whether series are economised. Remainders are then smaller, and coefficients are not Taylor's.
  const bool economises;

 private:
  TaylorModel combine(const TaylorModel& a, double sign, const TaylorModel& b,
                      const Interval& range);
  TaylorModel product(const TaylorModel& a, const TaylorModel& b, const Interval& range);
  struct Expansion;
  // Returns false if no series helps, and has then put a loose model in place of `a`.
  bool expand(const Function& f, TaylorModel& a, Expansion& e);
  double substitute_line(const Expansion& e, TaylorModel& result);
  template <class Number>
  void substitute(std::span<const Expansion> batch);
  void conclude(const Expansion& e, TaylorModel result, double substitution_error);
  // Blame stays finite, so that it can still be compared on unbounded boxes.
  static double capped(double x) { return x < 1e30 ? x : 1e30; }
  double* causes(const TaylorModel& a, const TaylorModel* b = nullptr);
  void charge(TaylorModel& a, double amount, const double* cause) const;
  double* zeros(Index count);

  std::vector<std::byte> first_block_;
  std::pmr::monotonic_buffer_resource memory_;
  std::vector<double> scratch_, cause_, workspace_;
};

}  // namespace widenet
