// Counts n-grams of integer tokens.

#include "frontend/common/Slicing.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

/// How often each row of `grams` occurs along the last dimension of `tokens`,
/// with `step` from one token of it to the next.
static Value countGrams(ModelBuilder &b, Value tokens, Value grams,
                        int64_t step) {
  Size starts =
      maxOf(shapeOf(tokens).back() - (shapeOf(grams)[1] - 1) * step, 0);
  Value matches = b.splatInteger(1, b.getI1Type());
  for (int64_t place : llvm::seq(shapeOf(grams)[1].getValue())) {
    Value seen = b.slice(tokens, -1,
                         minOf(shapeOf(tokens).back(), place * step), starts);
    Value isSame = b.compare(Predicate::Eq, b.unsqueeze(seen, -1),
                             selectIndex(b, grams, 1, b.size(place)));
    matches = b.binary(BinaryKind::And, matches, isSame);
  }
  return b.squeeze(
      b.reduce(ReduceKind::Sum, b.cast(matches, b.getF32Type()), -2), -2);
}

static Value importTfIdf(OnnxNode &node, ModelBuilder &b) {
  SmallVector<int64_t> pool = node.integers("pool_int64s"),
                       starts = node.integers("ngram_counts"),
                       places = node.integers("ngram_indexes");
  int64_t shortest = node.integer("min_gram_length"),
          longest = node.integer("max_gram_length"),
          skips = node.integer("max_skip_count");
  starts.push_back(std::ssize(pool));
  if (pool.empty() || places.empty() || !llvm::is_sorted(starts) ||
      starts[0] != 0 || skips > 1024)
    throw Unsupported(
        "its pool is not a list of integers that its counts divide");
  if (node.rank() == 0)
    throw BuildError("its tokens must be a vector or a matrix");
  Value tokens = b.cast(node.input(0), b.getI64Type());
  Shape rows(shapeOf(tokens).drop_back());
  auto zeros = [&](int64_t count) {
    Shape shape = rows;
    shape.push_back(b.size(count));
    return b.splat(0.0, b.getF32Type(), shape);
  };

  SmallVector<Value> counts;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    ArrayRef<int64_t> items = ArrayRef(pool)
                                  .take_front(starts[length])
                                  .drop_front(starts[length - 1]);
    if (items.empty())
      continue;
    int64_t count = std::ssize(items) / length;
    Value grams = b.reshape(b.constant(b.getI64TensorAttr(items)),
                            {b.size(count), b.size(length)});
    Value &sum = counts.emplace_back(zeros(count));
    for (int64_t step = 1; shortest <= length && length <= longest &&
                           step <= (length == 1 ? 1 : skips + 1);
         ++step)
      sum = b.add(sum, countGrams(b, tokens, grams, step));
  }
  Value result =
      b.scatter(zeros(*llvm::max_element(places) + 1),
                b.constant(b.getI64TensorAttr(places)), std::ssize(rows),
                b.concat(counts, -1), /*accumulates=*/true);
  StringRef mode = node.text("mode");
  SmallVector<float> weights = node.reals("weights");
  if (mode == "IDF")
    result = b.binary(BinaryKind::Min, result, b.splatLike(result, 1));
  if (mode == "TF" || weights.empty())
    return result;
  auto type = RankedTensorType::get(std::ssize(weights), b.getF32Type());
  return b.mul(result,
               b.constant(DenseElementsAttr::get(type, ArrayRef(weights))));
}

constexpr OnnxRule kRules[] = {{"TfIdfVectorizer", importTfIdf}};

ArrayRef<OnnxRule> onnxTextRules() { return kRules; }

} // namespace raddle::frontend
