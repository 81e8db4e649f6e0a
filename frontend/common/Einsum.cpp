// Einstein summation, as transposes and matrix products.

#include "frontend/common/Layers.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::frontend {
using namespace graph;

namespace {
/// A letter, or for an ellipsis -1 for its last dimension, -2 for the one
/// before, and so on.
using Labels = SmallVector<int64_t>;

struct Term {
  Value tensor;
  Labels labels;
};
} // namespace

static int64_t countLetters(StringRef subscripts) {
  return llvm::count_if(subscripts, llvm::isAlpha);
}

static Labels parseLabels(StringRef subscripts, int64_t ellipsisRank) {
  Labels labels;
  for (StringRef rest = subscripts; !rest.empty();) {
    if (rest.consume_front("...")) {
      for (int64_t label = -ellipsisRank; label < 0; ++label)
        labels.push_back(label);
      continue;
    }
    if (llvm::isAlpha(rest.front()))
      labels.push_back(rest.front());
    else if (rest.front() != ' ')
      throw BuildError("the einsum subscripts '" + subscripts +
                       "' are invalid");
    rest = rest.drop_front();
  }
  return labels;
}

static Labels selectLabels(const Labels &labels,
                           function_ref<bool(int64_t)> keeps) {
  return llvm::to_vector(llvm::make_filter_range(labels, keeps));
}

/// Takes the diagonal of repeated labels, and drops the dimensions of extent 1,
/// since they broadcast.
static Term prepare(ModelBuilder &b, Term term) {
  for (int64_t dim = typeOf(term.tensor).getRank() - 1; dim >= 0; --dim) {
    int64_t first =
        llvm::find(term.labels, term.labels[dim]) - term.labels.begin();
    Size extent = shapeOf(term.tensor)[dim];
    if (first != dim) {
      b.requireEqual(extent, shapeOf(term.tensor)[first]);
      Value diagonal = b.iota(extent);
      term.tensor = b.gather(b.moveDim(term.tensor, dim, first + 1),
                             {diagonal, diagonal}, first, false);
    } else if (extent.is(1)) {
      term.tensor = b.squeeze(term.tensor, dim);
    } else {
      continue;
    }
    term.labels.erase(term.labels.begin() + dim);
  }
  return term;
}

/// Lays `term` out in the order of `labels`: it sums over the labels that are
/// not listed, and gives extent 1 to those that it lacks.
static Value arrange(ModelBuilder &b, const Term &term, const Labels &labels) {
  SmallVector<int64_t> order, summed;
  Shape shape;
  for (int64_t label : labels) {
    const int64_t *found = llvm::find(term.labels, label);
    if (found != term.labels.end())
      order.push_back(found - term.labels.begin());
    shape.push_back(found != term.labels.end()
                        ? shapeOf(term.tensor)[order.back()]
                        : b.size(1));
  }
  for (auto [dim, label] : llvm::enumerate(term.labels))
    if (!llvm::is_contained(labels, label))
      summed.push_back(static_cast<int64_t>(dim));
  Value result = summed.empty()
                     ? term.tensor
                     : b.reduce(ReduceKind::Sum, term.tensor, summed);
  llvm::append_range(order, summed);
  return b.reshape(b.transpose(result, order), shape);
}

/// Multiplies two terms, and sums over every label that is not `needed`.
static Term contract(ModelBuilder &b, const Term &lhs, const Term &rhs,
                     const Labels &needed) {
  using llvm::is_contained;
  auto group = [&](const Term &term, const Term &other, bool isShared,
                   bool isNeeded) {
    return selectLabels(term.labels, [&](int64_t label) {
      return is_contained(other.labels, label) == isShared &&
             is_contained(needed, label) == isNeeded;
    });
  };
  auto join = [](const Labels &first, const Labels &second,
                 const Labels &third) {
    Labels all = first;
    all.append(second);
    all.append(third);
    return all;
  };
  Labels batch = group(lhs, rhs, true, true),
         inner = group(lhs, rhs, true, false);
  Labels rows = group(lhs, rhs, false, true),
         columns = group(rhs, lhs, false, true);
  Labels labels = join(batch, rows, columns);
  if (inner.empty()) {
    Value left = arrange(b, lhs, labels);
    return {b.mul(left, arrange(b, rhs, labels)), labels};
  }

  Value left = arrange(b, lhs, join(batch, rows, inner));
  Value right = arrange(b, rhs, join(batch, inner, columns));
  for (auto [first, second] :
       llvm::zip_equal(shapeOf(left).take_back(inner.size()),
                       shapeOf(right).slice(batch.size(), inner.size())))
    b.requireEqual(first, second);
  Shape shape(shapeOf(left).drop_back(inner.size()));
  llvm::append_range(shape, shapeOf(right).take_back(columns.size()));
  auto asMatrices = [&](Value tensor, size_t rowDims, bool mergesRows) {
    ArrayRef<Size> matrix = shapeOf(tensor).drop_front(batch.size());
    Shape merged(shapeOf(tensor).take_front(batch.size()));
    if (mergesRows)
      merged.push_back(product(b.getContext(), matrix.take_front(rowDims)));
    else
      llvm::append_range(merged, matrix.take_front(rowDims));
    merged.push_back(product(b.getContext(), matrix.drop_front(rowDims)));
    return b.reshape(tensor, merged);
  };
  // Against one shared matrix, the rows can keep their dimensions.
  left = asMatrices(left, rows.size(), !batch.empty());
  right = asMatrices(right, inner.size(), true);
  return {b.reshape(b.matmul(left, right), shape), labels};
}

Value linear(ModelBuilder &b, Value input, Value weight, Value bias) {
  Value result = b.matmul(input, b.swapDims(weight, 0, -1));
  return bias ? b.add(result, bias) : result;
}

Value einsum(ModelBuilder &b, StringRef equation, ArrayRef<Value> operands) {
  auto [inputs, output] = equation.split("->");
  SmallVector<StringRef> subscripts;
  inputs.split(subscripts, ',');
  if (subscripts.size() != operands.size())
    throw BuildError("the einsum '" + equation + "' does not take " +
                     Twine(operands.size()) + " operands");

  SmallVector<Term> terms;
  Labels all;
  int64_t ellipsisRank = 0;
  for (auto [text, operand] : llvm::zip_equal(subscripts, operands)) {
    int64_t unnamed = typeOf(operand).getRank() - countLetters(text);
    Labels labels = parseLabels(text, unnamed);
    if (labels.size() != shapeOf(operand).size())
      throw BuildError("the einsum subscripts '" + text +
                       "' do not fit shape " + formatShape(shapeOf(operand)));
    ellipsisRank = std::max(ellipsisRank, unnamed);
    all.append(labels);
    terms.push_back(prepare(b, {operand, labels}));
  }

  bool isExplicit = equation.contains("->");
  Labels result = parseLabels(isExplicit ? output : "...", ellipsisRank);
  if (!isExplicit) {
    result.append(selectLabels(all, [&](int64_t label) {
      return label > 0 && llvm::count(all, label) == 1;
    }));
    llvm::sort(result);
  }
  for (int64_t label : result)
    if (llvm::count(result, label) > 1 || !llvm::is_contained(all, label))
      throw BuildError("the einsum '" + equation + "' has an invalid result");

  Term total = terms.front();
  for (size_t next = 1; next < terms.size(); ++next) {
    Labels needed = result;
    for (const Term &later : llvm::drop_begin(terms, next + 1))
      needed.append(later.labels);
    total = contract(b, total, terms[next], needed);
  }
  return arrange(b, total, result);
}

} // namespace raddle::frontend
