// The monomials in some variables up to a total degree, and how they multiply.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/evaluator.hpp"

namespace widenet {

// They are in order of degree. Number 0 is the constant, and number 1 + i is variable i.
class Monomials {
 public:
  // Throws std::invalid_argument if the tables would be huge.
  Monomials(Index variable_count, int highest_degree);

  // How many have at most this degree, which may be -1.
  Index up_to(int degree) const { return ends_[degree + 1]; }
  // How many of this degree use only the variables up to `axis`. They come first in their degree.
  Index leading(int degree, Index axis) const { return leading_[degree * variables + axis]; }
  // Entry j is the number of monomial i times monomial j, while that is within the order.
  const std::int32_t* products(Index i) const { return products_.data() + product_starts_[i]; }
  // The monomials that lack a variable, in order, and then a number above them all. For order >= 2.
  const std::int32_t* without(Index axis) const { return without_[axis].data(); }

  const Index variables;
  const int order;

  // Each monomial is its parent times its last variable.
  std::vector<std::int32_t> parent, last;
  // Its coefficient in a power of the sum of the variables. It is a whole number, held exactly.
  std::vector<double> multinomial;
  // A lower bound on its values: 0 if its powers are all even, and otherwise -1.
  std::vector<double> least;

 private:
  void list();
  void tabulate_products();
  void list_without();

  std::vector<Index> ends_, leading_, product_starts_;
  std::vector<std::int32_t> products_;
  std::vector<std::vector<std::int32_t>> without_;
};

}  // namespace widenet
