#include "verify/monomials.hpp"

#include <stdexcept>

#include "enclosures/series.hpp"

namespace widenet {

Monomials::Monomials(Index variable_count, int highest_degree)
    : variables(variable_count), order(highest_degree) {
  double pairs = 1;
  for (int k = 1; k <= std::min(order, kMaxOrder); ++k) {
    pairs *= static_cast<double>(2 * variables + k) / k;
  }
  // This limit also keeps every sum of bounds within what `inflate` covers.
  if (variables < 1 || order < 0 || order > kMaxOrder || pairs > 5e5) {
    throw std::invalid_argument("the order is out of range for this many variables");
  }
  list();
  tabulate_products();
  if (order >= 2) list_without();
}

void Monomials::list() {
  parent = last = {0};
  multinomial = {1};
  least = {0};
  ends_ = {0, 1};
  leading_.assign(variables, 1);
  std::vector<int> last_power{0};
  for (int degree = 1; degree <= order; ++degree) {
    for (Index axis = 0; axis < variables; ++axis) {
      for (Index i = 0; i < leading(degree - 1, axis); ++i) {
        const Index from = up_to(degree - 2) + i;
        const int power = 1 + (last[from] == axis ? last_power[from] : 0);
        parent.push_back(static_cast<std::int32_t>(from));
        last.push_back(static_cast<std::int32_t>(axis));
        last_power.push_back(power);
        multinomial.push_back(multinomial[from] * degree / power);
        least.push_back(power % 2 == 0 ? least[parent[from]] : -1);
      }
      leading_.push_back(std::ssize(parent) - up_to(degree - 1));
    }
    ends_.push_back(std::ssize(parent));
  }
}

void Monomials::tabulate_products() {
  // Each monomial below the top degree, times each variable.
  std::vector<Index> raised(up_to(order - 1) * variables);
  for (int degree = 0; degree < order; ++degree) {
    const auto append = [&](Index m, Index axis) {
      return up_to(degree) + (axis > 0 ? leading(degree + 1, axis - 1) : 0) + m - up_to(degree - 1);
    };
    for (Index m = up_to(degree - 1); m < up_to(degree); ++m) {
      for (Index axis = 0; axis < variables; ++axis) {
        raised[m * variables + axis] = axis >= last[m]
                                           ? append(m, axis)
                                           : append(raised[parent[m] * variables + axis], last[m]);
      }
    }
  }
  for (int degree = 0; degree <= order; ++degree) {
    for (Index i = up_to(degree - 1); i < up_to(degree); ++i) {
      const Index start = product_starts_.emplace_back(std::ssize(products_));
      products_.push_back(static_cast<std::int32_t>(i));
      for (Index j = 1; j < up_to(order - degree); ++j) {
        const Index product = raised[products_[start + parent[j]] * variables + last[j]];
        products_.push_back(static_cast<std::int32_t>(product));
      }
    }
  }
}

void Monomials::list_without() {
  for (Index axis = 0; axis < variables; ++axis) {
    std::vector<char> has(up_to(order) + 1);
    for (Index m = 0; m < up_to(order - 1); ++m) has[products(1 + axis)[m]] = true;
    auto& others = without_.emplace_back();
    for (std::int32_t m = 0; m <= up_to(order); ++m) {
      if (!has[m]) others.push_back(m);
    }
  }
}

}  // namespace widenet
