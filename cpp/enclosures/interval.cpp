#include "enclosures/interval.hpp"

namespace widenet {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();

// A fused multiply-add gives a rounding error exactly, unless that underflows or overflows.
double error_if_exact(double size, double error) {
  return std::abs(size) > kTiny && std::abs(size) <= kLargest ? error : kUnknown;
}

// Outward rounding must not carry a result across zero.
Interval with_sign(const Interval& x, bool positive) {
  return meet(x, positive ? Interval(0, kInfinity) : Interval(-kInfinity, 0));
}

Interval exact_quotient(double a, double b) {
  if (a == 0 || std::isinf(b)) return 0;
  const double quotient = a / b, rest = error_if_exact(a, std::fma(-quotient, b, a));
  return with_sign(around(quotient, error_if_exact(quotient, b > 0 ? rest : -rest)),
                   (a > 0) == (b > 0));
}

}  // namespace

Interval exact_product(double a, double b) {
  if (a == 0 || b == 0) return 0;
  const double product = a * b;
  return with_sign(around(product, error_if_exact(product, std::fma(a, b, -product))),
                   (a > 0) == (b > 0));
}

Interval exact_root(double x) {
  const double root = std::sqrt(x);
  return x == 0 ? 0 : around(root, error_if_exact(x, std::fma(-root, root, x)));
}

Interval operator*(const Interval& a, const Interval& b) {
  const auto times = [&](double x) {
    const Interval low = exact_product(x, b.lo);
    return b.lo == b.hi ? low : hull(low, exact_product(x, b.hi));
  };
  return a.lo == a.hi ? times(a.lo) : hull(times(a.lo), times(a.hi));
}

Interval operator/(const Interval& a, const Interval& b) {
  if (b.mignitude() == 0) return Interval::whole();
  return hull(hull(exact_quotient(a.lo, b.lo), exact_quotient(a.lo, b.hi)),
              hull(exact_quotient(a.hi, b.lo), exact_quotient(a.hi, b.hi)));
}

Interval square(const Interval& a) {
  const double least = a.mignitude(), most = a.magnitude();
  return {exact_product(least, least).lo, exact_product(most, most).hi};
}

}  // namespace widenet
