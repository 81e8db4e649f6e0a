// ONNX Runtime's attention operators.

#include "frontend/common/Indexing.h"
#include "frontend/common/Layers.h"
#include "frontend/common/Slicing.h"
#include "frontend/onnx/Heads.h"
#include "frontend/onnx/Rules.h"

using namespace raddle::graph;

namespace raddle::frontend {

using enum Predicate;

static std::optional<double> scaleOf(OnnxNode &node) {
  double scale = node.real("scale");
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

/// (batch, 1, query or 1, key): which keys count, from each row's length or
/// from a mask of ones and zeros.
static Value keysIn(ModelBuilder &b, Value mask, Size batch, Size keys) {
  mask = b.cast(mask, b.getI64Type());
  if (shapeOf(mask).size() == 1 &&
      b.example(shapeOf(mask)[0]) == b.example(batch))
    mask = b.compare(Lt, b.iota(keys), b.unsqueeze(mask, 1));
  else if (shapeOf(mask).size() == 2 || shapeOf(mask).size() == 3)
    mask = b.compare(Gt, mask, b.splatLike(mask, 0));
  else
    throw Unsupported("its mask has the shape " + formatShape(shapeOf(mask)));
  while (shapeOf(mask).size() < 4)
    mask = b.unsqueeze(mask, 1);
  return mask;
}

/// All three have heads. `mask` and `bias` may be null.
static Value attend(OnnxNode &node, ModelBuilder &b, Value query, Value key,
                    Value value, Value mask, Value bias) {
  AttentionOptions options{.mask = bias, .scale = scaleOf(node)};
  Value filter =
      b.splat(node.real("mask_filter_value", -10000), elementTypeOf(query));
  if (mask) {
    mask = b.select(keysIn(b, mask, shapeOf(query)[0], shapeOf(key)[2]),
                    b.splatLike(filter, 0), filter);
    options.mask = bias ? b.add(mask, bias) : mask;
  }
  if (node.flag("unidirectional"))
    options.causalOffset = shapeOf(key)[2] - shapeOf(query)[2];
  return inLayoutOf(b, node.input(0),
                    scaledDotProductAttention(b, query, key, value, options));
}

/// Cuts the last dimension into these widths.
static std::array<Value, 3> thirdsOf(ModelBuilder &b, Value packed,
                                     std::array<Size, 3> widths) {
  b.requireEqual(shapeOf(packed).back(), widths[0] + widths[1] + widths[2]);
  return {b.slice(packed, -1, b.size(0), widths[0]),
          b.slice(packed, -1, widths[0], widths[1]),
          b.slice(packed, -1, widths[0] + widths[1], widths[2])};
}

static Value importAttention(OnnxNode &node, ModelBuilder &b) {
  if (node.rank() != 3 || node.flag("do_rotary") ||
      node.flag("past_present_share_buffer"))
    throw Unsupported("it sets do_rotary or past_present_share_buffer");
  Value packed = b.matmul(node.input(0), node.input(1));
  if (node.input(2))
    packed = b.add(packed, node.input(2));
  std::array<Size, 3> widths;
  widths.fill(floorDiv(shapeOf(packed).back(), 3));
  for (auto [width, given] :
       llvm::zip(widths, node.integers("qkv_hidden_sizes")))
    width = b.size(given);
  std::array<Value, 3> parts = thirdsOf(b, packed, widths);
  for (auto [index, part] : llvm::enumerate(parts)) {
    part = withHeads(b, part, node.integer("num_heads"));
    if (index > 0 && node.input(4))
      part = b.concat(
          {selectIndex(b, node.input(4), 0, b.size(int64_t(index) - 1)), part},
          2);
  }
  if (node.wantsOutput(1))
    node.bind(
        1, b.concat({b.unsqueeze(parts[1], 0), b.unsqueeze(parts[2], 0)}, 0));
  return attend(node, b, parts[0], parts[1], parts[2], node.input(3),
                node.input(5));
}

static Value importMultiHead(OnnxNode &node, ModelBuilder &b) {
  if (node.rank() != 3 || !node.input(1) || !node.input(2) || node.input(8) ||
      node.input(9))
    throw Unsupported("its inputs are packed, or it shares its cache's memory");
  std::array<Value, 3> parts = {node.input(0), node.input(1), node.input(2)},
                       biases;
  Size width = shapeOf(parts[0])[2];
  if (Value bias = node.input(3))
    biases =
        thirdsOf(b, flatten(b, bias),
                 {width, width, typeOf(bias).getNumElements() - width * 2});
  for (auto [index, part, bias] : llvm::enumerate(parts, biases)) {
    // Keys and values that have heads come from a cache, and have their bias.
    if (bias && shapeOf(part).size() == 3)
      part = b.add(part, bias);
    part = withHeads(b, part, node.integer("num_heads"));
    if (index > 0 && node.input(5 + index))
      part = b.concat({node.input(5 + index), part}, 2);
    if (index > 0)
      node.bind(index, part);
  }
  return attend(node, b, parts[0], parts[1], parts[2], node.input(4),
                node.input(5));
}

/// `positions` is (batch, position), and the tables are inputs `first` and the
/// next.
static Value rotateAt(OnnxNode &node, ModelBuilder &b, Value heads,
                      Value positions, size_t first, bool interleaves) {
  if (!node.input(first) || !node.input(first + 1) || node.rank(first) != 2)
    throw BuildError("it needs a matrix of cosines and one of sines");
  Value cos = b.gather(node.input(first), positions, 0, /*wraps=*/false);
  Value sin = b.gather(node.input(first + 1), positions, 0, /*wraps=*/false);
  int64_t width = node.integer("rotary_embedding_dim");
  return rotateHeads(b, heads, cos, sin,
                     width > 0 ? b.size(width) : shapeOf(cos)[2] * 2,
                     interleaves);
}

static Value importRotary(OnnxNode &node, ModelBuilder &b) {
  if (node.real("scale", 1) != 1 || node.flag("is_packed_batching") ||
      node.rank(2) != 2)
    throw Unsupported("it sets scale or is_packed_batching");
  int64_t count = node.integer("num_heads");
  if (count == 0 && node.rank() == 3)
    count = floorDiv(shapeOf(node.input(0))[2], shapeOf(node.input(2))[1] * 2)
                .asConstant()
                .value_or(0);
  Value heads = withHeads(b, node.input(0), count), positions = node.input(1);
  if (node.rank(1) < 2) // It is where the sequence starts.
    positions = b.add(b.iota({b.size(1), shapeOf(heads)[2]}, 1),
                      b.reshape(positions, {}));
  return inLayoutOf(
      b, node.input(0),
      rotateAt(node, b, heads, positions, 2, node.flag("interleaved")));
}

/// Each row's `fresh` positions follow the `known` ones of its `past`, and
/// zeros follow those, up to `length`.
static Value appendToCache(ModelBuilder &b, Value past, Value fresh,
                           Value known, Size length) {
  Shape shape(shapeOf(fresh));
  Size added = std::exchange(shape[2], length);
  Value zero = b.splat(0.0, elementTypeOf(fresh));
  Value offsets = b.sub(b.iota(shape, 2), known), end = b.sizeValue(added);
  Value result =
      gatherElements(b, b.pad(fresh, 2, b.size(0), b.size(1), zero),
                     clip(b, offsets, b.splatLike(offsets, 0), end), 2, false);
  if (!past)
    return result;
  return b.select(
      b.compare(Lt, offsets, b.splatLike(offsets, 0)),
      b.pad(past, 2, b.size(0), b.resolve(length - shapeOf(past)[2]), zero),
      result);
}

static Value importGroupQuery(OnnxNode &node, ModelBuilder &b) {
  if (node.real("softcap") != 0 || node.integer("smooth_softmax") == 1 ||
      llvm::any_of(llvm::drop_begin(node.inputs(),
                                    std::min<size_t>(node.inputs().size(), 10)),
                   [](Value input) { return bool(input); }))
    throw Unsupported("it has a softcap, a smooth softmax, a bias, sinks or a "
                      "quantised cache");
  if (node.rank() != 3 || !node.input(5) || !node.input(6) ||
      bool(node.input(1)) != bool(node.input(2)))
    throw BuildError(
        "it needs queries of rank 3, seqlens_k and total_sequence_length");
  for (auto [i, rank] : {std::pair(3, 4), std::pair(4, 4), std::pair(9, 2)})
    if (node.input(i) && node.rank(i) != rank)
      throw BuildError("input " + Twine(i) + " must have rank " + Twine(rank));
  int64_t heads = node.integer("num_heads"),
          shared = node.integer("kv_num_heads");
  std::array<Value, 3> parts = {node.input(0), node.input(1), node.input(2)};
  if (!parts[1]) {
    Size width = floorDiv(shapeOf(parts[0])[2],
                          std::max<int64_t>(heads + 2 * shared, 1));
    parts =
        thirdsOf(b, parts[0], {width * heads, width * shared, width * shared});
  }
  for (auto [index, part] : llvm::enumerate(parts))
    part = withHeads(b, part, index == 0 ? heads : shared);

  // A row of a first prompt may be padded on the right, and has no past.
  Size total = node.size(6), batch = shapeOf(parts[0])[0],
       count = shapeOf(parts[0])[2];
  Value ends = b.reshape(b.add(b.cast(node.input(5), b.getI64Type()), 1),
                         {batch, b.size(1), b.size(1), b.size(1)});
  Value known = relu(b, b.sub(ends, b.sizeValue(count)));
  Value positions = b.add(known, b.iota({count, b.size(1)}, 0));
  bool interleaves = node.flag("rotary_interleaved");
  if (node.flag("do_rotary"))
    for (Value &part : llvm::drop_end(parts))
      part = rotateAt(node, b, part,
                      node.input(9) ? node.input(9)
                                    : b.reshape(positions, {batch, count}),
                      7, interleaves);
  Size length = node.input(3)
                    ? b.resolve(maxOf(total, extentOf(node.input(3), -2)))
                    : total;
  for (size_t index : {1, 2})
    node.bind(index, parts[index] = appendToCache(b, node.input(2 + index),
                                                  parts[index], known, length));

  Value keys = b.iota(length);
  Value isSeen = b.binary(BinaryKind::And, b.compare(Le, keys, positions),
                          b.compare(Lt, keys, ends));
  if (int64_t window = node.integer("local_window_size", -1); window >= 0)
    isSeen = b.binary(BinaryKind::And, isSeen,
                      b.compare(Gt, b.add(keys, double(window)), positions));
  return inLayoutOf(
      b, node.input(0),
      scaledDotProductAttention(
          b, parts[0], parts[1], parts[2],
          {.mask = isSeen, .scale = scaleOf(node), .zeroesMaskedRows = true}));
}

constexpr OnnxRule kRules[] = {
    // The last number is how many inputs must be given.
    {"com.microsoft.Attention", importAttention, 0, 2},
    {"com.microsoft.MultiHeadAttention", importMultiHead, 0, 1},
    {"com.microsoft.GroupQueryAttention", importGroupQuery, 0, 1},
    {"com.microsoft.RotaryEmbedding", importRotary, 0, 4},
};

ArrayRef<OnnxRule> onnxFusedAttentionRules() { return kRules; }

} // namespace raddle::frontend
