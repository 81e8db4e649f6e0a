// A count of elements or bytes, as a function of the ranks that share them.

#include "passes/simulate/Amount.h"

#include <algorithm>
#include <cmath>

namespace raddle::simulate {

double SplitDim::shareOn(const Ranks &ranks) const {
  // An unequal share is a quotient, whose rounding must not add a unit.
  constexpr double kSlack = 1e-9;
  double held = extent;
  for (const Deal &deal : deals)
    held = std::ceil(held / deal.unit / ranks[deal.axis] - kSlack) * deal.unit;
  return held / extent;
}

double Amount::on(const Ranks &ranks) const {
  double sum = 0;
  for (const Term &term : terms) {
    double part = term.whole;
    for (const SplitDim &dim : term.dims)
      part *= dim.shareOn(ranks);
    sum += part;
  }
  return sum;
}

Amount &Amount::operator+=(const Amount &other) {
  for (const Term &term : other.terms) {
    auto like = std::ranges::find(terms, term.dims, &Term::dims);
    if (like == terms.end())
      terms.push_back(term);
    else
      like->whole += term.whole;
  }
  return *this;
}

Amount Amount::operator*(double factor) const {
  Amount product = *this;
  for (Term &term : product.terms)
    term.whole *= factor;
  return product;
}

} // namespace raddle::simulate
