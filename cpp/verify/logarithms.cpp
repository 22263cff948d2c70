#include "verify/logarithms.hpp"

#include "enclosures/ranges.hpp"

namespace widenet::logarithms {
namespace {

bool has_one_sign(const TaylorModel& a) { return a.defined && a.range.mignitude() > 0; }

// `logarithm` must be a model of log |a|. It often gives a far tighter range too.
TaylorModel with_logarithm(TaylorAlgebra& algebra, TaylorModel a, TaylorModel logarithm) {
  a.logarithm = nullptr;
  if (!has_one_sign(a) || !logarithm.defined) return a;
  logarithm.range = algebra.tight_range(logarithm);
  const Interval size = ranges::exp(logarithm.range);
  a.range = meet(a.range, a.range.lo > 0 ? size : -size);
  a.logarithm = &(algebra.allocate<TaylorModel>(1)[0] = logarithm);
  return a;
}

TaylorModel logarithm_of(TaylorAlgebra& algebra, const TaylorModel& a) {
  static const Function& log = function_named("log");
  return a.logarithm ? *a.logarithm : algebra.apply(log, a.range.lo > 0 ? a : algebra.negate(a));
}

bool is_worth_following(const TaylorModel& a, const TaylorModel& b) {
  return (a.logarithm || b.logarithm) && has_one_sign(a) && has_one_sign(b);
}

// The positive function with this logarithm, which is known to lie in `range`.
TaylorModel exponential(TaylorAlgebra& algebra, const TaylorModel& logarithm,
                        const Interval& range) {
  static const Function& exp = function_named("exp");
  TaylorModel result = algebra.apply(exp, logarithm);
  result.range = meet(result.range, range);
  return with_logarithm(algebra, result, logarithm);
}

}  // namespace

Unary::Unary(std::string_view name, double exponent)
    : function(name == "power" ? power_function(exponent) : function_named(name)),
      kind_(name == "exp"                         ? Kind::exp
            : name == "log"                       ? Kind::log
            : name == "power" || name == "square" ? Kind::power
                                                  : Kind::other),
      exponent_(name == "square" ? 2 : exponent) {}

TaylorModel Unary::operator()(TaylorAlgebra& algebra, const TaylorModel& a) const {
  if (kind_ == Kind::exp && algebra.follows_logarithms)
    return exponential(algebra, a, Interval::whole());
  if (a.logarithm && a.defined && function.covers(a.range)) {
    if (kind_ == Kind::log) {
      return TaylorAlgebra::perturbed(*a.logarithm, 0,
                                      meet(a.logarithm->range, function.range(a.range)));
    }
    if (kind_ == Kind::power) {
      const TaylorModel scaled = algebra.multiply(algebra.constant(exponent_), *a.logarithm);
      return exponential(algebra, scaled, function.range(a.range));
    }
  }
  return algebra.apply(function, a);
}

void Unary::apply_to_each(TaylorAlgebra& algebra, std::span<TaylorModel> models) const {
  if (kind_ == Kind::other || !algebra.follows_logarithms)
    return algebra.apply_to_each(function, models);
  for (TaylorModel& a : models) a = (*this)(algebra, a);
}

TaylorModel coordinate(TaylorAlgebra& algebra, const TaylorModel& logarithm, const Interval& side) {
  return exponential(algebra, logarithm, side);
}

TaylorModel subtract(TaylorAlgebra& algebra, const TaylorModel& a, const TaylorModel& b) {
  const TaylorModel result = algebra.subtract(a, b);
  const bool negates = b.logarithm && a.range.magnitude() == 0;
  return negates ? with_logarithm(algebra, result, *b.logarithm) : result;
}

TaylorModel multiply(TaylorAlgebra& algebra, const TaylorModel& a, const TaylorModel& b) {
  const TaylorModel result = algebra.multiply(a, b);
  if (!is_worth_following(a, b)) return result;
  return with_logarithm(algebra, result,
                        algebra.add(logarithm_of(algebra, a), logarithm_of(algebra, b)));
}

TaylorModel divide(TaylorAlgebra& algebra, const TaylorModel& a, const TaylorModel& b) {
  // The series of 1 / b converges far more slowly than that of exp(-log b).
  static const Unary inverse("power", -1);
  const bool inverts = b.logarithm && b.range.lo > 0;
  TaylorModel result = inverts ? algebra.multiply(a, inverse(algebra, b)) : algebra.divide(a, b);
  if (inverts) result.range = meet(result.range, a.range / b.range);
  if (!is_worth_following(a, b)) return result;
  return with_logarithm(algebra, result,
                        algebra.subtract(logarithm_of(algebra, a), logarithm_of(algebra, b)));
}

TaylorModel as_multiple(TaylorAlgebra& algebra, TaylorModel result, const TaylorModel& a,
                        double factor, double share, double floor) {
  if (!a.logarithm) return result;
  const double moved =
      inflate(share + floor / (Interval(factor) * a.range.mignitude()).mignitude());
  if (!(moved < 0.5)) return result;
  // |log(1 + t)| is at most |t| / (1 - |t|).
  const Interval shift = ranges::log(factor) + plus_or_minus(inflate(moved / (1 - moved)));
  return with_logarithm(algebra, result, algebra.add(*a.logarithm, algebra.constant(shift)));
}

std::optional<TaylorModel> relative_difference(TaylorAlgebra& algebra, const TaylorModel& a,
                                               const TaylorModel& b) {
  static const Function& expm1 = function_named("expm1");
  if (!a.logarithm || !b.logarithm || (a.range.lo > 0) != (b.range.lo > 0)) return {};
  TaylorModel gap = algebra.subtract(*a.logarithm, *b.logarithm);
  gap.range = algebra.tight_range(gap);
  const TaylorModel share = algebra.apply(expm1, gap);
  return b.range.lo > 0 ? share : algebra.negate(share);
}

}  // namespace widenet::logarithms
