// Builds recipes, and executes them as operations on strided tensors.

#include "runtime/format/Recipe.h"

#include "runtime/format/Mapping.h"
#include "runtime/format/Quantization.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace raddle::format {

struct Recipe::Node {
  ElementType type;
  Shape shape;
  /// Produces the tensor. Called only if the recipe has no problem.
  std::function<Result<StridedTensor>()> evaluate;
  /// Why this node or one below it is invalid.
  Status problem;
  /// If set, it streams the tensor without ever holding it whole.
  std::function<Status(const ByteSink &)> stream;
};

/// A node that applies `operation` to the tensor of `operand`.
template <typename Operation>
static Recipe::Node derive(std::shared_ptr<const Recipe::Node> operand,
                           Shape shape, Operation operation) {
  return {operand->type, std::move(shape),
          [operand, operation]() -> Result<StridedTensor> {
            RADDLE_ASSIGN(StridedTensor tensor, operand->evaluate());
            return operation(std::move(tensor));
          },
          operand->problem};
}

static bool isDim(int64_t dim, const Shape &shape) {
  return dim >= 0 && dim < std::ssize(shape);
}

/// Maps a file source, if all of its elements lie within the file.
static Result<StridedTensor>
mapSource(const std::string &path, uint64_t offsetBytes, StridedTensor tensor) {
  RADDLE_ASSIGN(Mapping mapping, Mapping::ofFile(path));
  if (tensor.isEmpty())
    return tensor;
  // No sum overflows: the extents' product fits in 63 bits.
  __int128 width = widthBytes(tensor.type);
  __int128 first = offsetBytes;
  __int128 last = offsetBytes;
  for (size_t dim = 0; dim < tensor.shape.size(); ++dim)
    (tensor.strides[dim] < 0 ? first : last) +=
        width * (tensor.shape[dim] - 1) * tensor.strides[dim];
  if (first < 0 || last + width > mapping.sizeBytes())
    return Error(Code::Corrupt, "a weight of type ", nameOf(tensor.type),
                 printShape(tensor.shape), " at byte ", offsetBytes, " of ",
                 path, " reaches past the end of that file, which has ",
                 mapping.sizeBytes(), " bytes; copy or export the model again");
  tensor.data = mapping.data() + offsetBytes;
  // A mapping of the whole file for each weight would use up the address space.
  mapping.shrinkTo(tensor.footprint());
  auto file = std::make_shared<Mapping>(std::move(mapping));
  tensor.file = file.get();
  tensor.owner = std::move(file);
  return tensor;
}

Recipe Recipe::make(Node node, bool isValid, const char *requirement) {
  if (!isKnown(node.type) || !denseSizeBytes(node.type, node.shape)) {
    isValid = false;
    requirement = "a tensor needs a known type and a size that fits in 64 bits";
  }
  if (node.problem.ok() && !isValid)
    node.problem =
        Error(Code::InvalidArgument, "cannot make a weight of type ",
              nameOf(node.type), printShape(node.shape), ": ", requirement);
  return Recipe(std::make_shared<Node>(std::move(node)));
}

Recipe Recipe::file(std::string path, uint64_t offsetBytes, ElementType type,
                    Shape shape, std::vector<int64_t> strides) {
  bool isValid = strides.size() == shape.size();
  StridedTensor layout = {
      .type = type, .shape = shape, .strides = std::move(strides)};
  auto evaluate = [path = std::move(path), offsetBytes, layout] {
    return mapSource(path, offsetBytes, layout);
  };
  return make({type, std::move(shape), evaluate}, isValid,
              "a source needs one stride for each dimension");
}

Recipe Recipe::bytes(std::span<const std::byte> data, ElementType type,
                     Shape shape) {
  bool isValid = denseSizeBytes(type, shape) == std::ssize(data);
  auto copy =
      std::make_shared<std::vector<std::byte>>(data.begin(), data.end());
  StridedTensor tensor = {type, shape, denseStrides(shape), copy->data(), copy};
  return make({type, std::move(shape), [tensor] { return tensor; }}, isValid,
              "the data has another size");
}

Recipe Recipe::view(std::span<const std::byte> data, const Mapping *file) {
  StridedTensor tensor = {.type = U8,
                          .shape = {std::ssize(data)},
                          .strides = {1},
                          .data = const_cast<std::byte *>(data.data()),
                          .file = file};
  return make({U8, tensor.shape, [tensor] { return tensor; }}, true, "");
}

Recipe Recipe::concat(std::vector<Recipe> parts, int64_t dim) {
  constexpr const char *kRequirement =
      "concatenated parts must differ only along the joined dimension";
  if (parts.empty() || !isDim(dim, parts.front().shape()))
    return make({U8}, false, kRequirement);
  Node node = {parts.front().type(), parts.front().shape()};
  node.shape[dim] = 0;
  bool isValid = true;
  for (const Recipe &part : parts) {
    if (!part.node->problem.ok())
      return part;
    Shape others = part.shape();
    isValid =
        isValid && part.type() == node.type && isDim(dim, others) &&
        !__builtin_add_overflow(node.shape[dim], others[dim], &node.shape[dim]);
    if (isValid)
      others[dim] = node.shape[dim];
    isValid = isValid && others == node.shape;
  }
  if (dim == 0)
    node.stream = [parts](const ByteSink &sink) -> Status {
      for (const Recipe &part : parts)
        RADDLE_TRY(part.stream(sink));
      return {};
    };
  node.evaluate = [parts = std::move(parts), dim,
                   shape = node.shape]() -> Result<StridedTensor> {
    StridedTensor whole;
    int64_t start = 0;
    for (const Recipe &recipe : parts) {
      RADDLE_ASSIGN(StridedTensor part, recipe.node->evaluate());
      // In the first part's layout, the copy transposes nothing.
      if (&recipe == &parts.front()) {
        RADDLE_ASSIGN(whole, StridedTensor::allocate(
                                 part.type, shape, part.dimsOutermostFirst()));
      }
      part.copyTo(whole.slice(dim, start, 1, part.shape[dim]));
      start += part.shape[dim];
    }
    return whole;
  };
  return make(std::move(node), isValid, kRequirement);
}

Recipe Recipe::reshape(Shape newShape) const {
  bool isValid =
      denseSizeBytes(type(), newShape) == denseSizeBytes(type(), shape());
  auto operation = [newShape](const StridedTensor &tensor) {
    return tensor.reshape(newShape);
  };
  return make(derive(node, std::move(newShape), operation), isValid,
              "a reshape must keep the number of elements");
}

Recipe Recipe::transpose(std::vector<int64_t> permutation) const {
  std::vector<int64_t> dims(shape().size());
  std::iota(dims.begin(), dims.end(), 0);
  bool isValid = std::ranges::is_permutation(permutation, dims);
  Shape newShape = isValid ? permute(shape(), permutation) : shape();
  auto operation = [permutation =
                        std::move(permutation)](const StridedTensor &tensor) {
    return tensor.transpose(permutation);
  };
  return make(derive(node, std::move(newShape), operation), isValid,
              "a transpose must name each dimension once");
}

Recipe Recipe::slice(int64_t dim, int64_t start, int64_t step,
                     int64_t extent) const {
  Shape newShape = shape();
  bool isValid = isDim(dim, shape());
  if (isValid) {
    auto isInside = [&](__int128 index) {
      return index >= 0 && index < shape()[dim];
    };
    isValid = extent == 0 || (isInside(start) &&
                              isInside(start + (__int128{extent} - 1) * step));
    newShape[dim] = extent;
  }
  auto operation = [=](const StridedTensor &tensor) {
    return tensor.slice(dim, start, step, extent);
  };
  return make(derive(node, std::move(newShape), operation), isValid,
              "a slice must lie within its operand");
}

Recipe Recipe::broadcast(Shape newShape) const {
  bool isValid = newShape.size() >= shape().size() &&
                 std::equal(shape().rbegin(), shape().rend(), newShape.rbegin(),
                            [](int64_t from, int64_t to) {
                              return from == 1 || from == to;
                            });
  auto operation = [newShape](const StridedTensor &tensor) {
    return tensor.broadcast(newShape);
  };
  return make(derive(node, std::move(newShape), operation), isValid,
              "a broadcast can stretch only extents of 1");
}

Recipe Recipe::cast(ElementType newType) const {
  if (newType == type())
    return *this;
  Node result = derive(node, shape(), [newType](StridedTensor tensor) {
    return std::move(tensor).cast(newType);
  });
  result.type = newType;
  return make(std::move(result), true, "");
}

Recipe Recipe::rowRanges() const {
  bool isValid = shape().size() == 2 && isFloat(type());
  Node result = derive(node, {2, isValid ? shape()[0] : 0}, findRowRanges);
  result.type = F32;
  return make(std::move(result), isValid, "only a matrix of floats has ranges");
}

Recipe Recipe::quantize(int64_t bits, const Recipe *ranges) const {
  QuantizedBlock block{bits};
  if (!check().ok())
    return *this;
  if (ranges && !ranges->check().ok())
    return *ranges;
  if (!block.isValid() || shape().size() < 2 || !isFloat(type()))
    return make({type(), shape()}, false,
                "only matrices of floats are quantised, to 4 or 8 bits");
  Node result = {U8, Shape(shape().begin(), shape().end() - 2)};
  auto piecesOf = [](int64_t extent, int64_t unit) {
    return extent / unit + (extent % unit != 0 ? 1 : 0);
  };
  int64_t depth = shape().end()[-2];
  result.shape.insert(result.shape.end(),
                      {piecesOf(shape().back(), QuantizedBlock::kColumns),
                       piecesOf(depth, kGroupDepth), block.sizeBytes()});
  result.stream = [operand = node, block,
                   ranges = ranges ? std::optional(*ranges) : std::nullopt](
                      const ByteSink &sink) -> Status {
    StridedTensor found;
    if (ranges) {
      RADDLE_ASSIGN(found, ranges->materialize());
    }
    RADDLE_ASSIGN(StridedTensor matrices, operand->evaluate());
    return quantizeMatrices(matrices, block, ranges ? &found : nullptr, sink);
  };
  result.evaluate = [stream = result.stream,
                     shape = result.shape]() -> Result<StridedTensor> {
    RADDLE_ASSIGN(
        StridedTensor bytes,
        StridedTensor::allocate(U8, {*denseSizeBytes(U8, shape)}, Shape{0}));
    std::byte *next = bytes.data;
    RADDLE_TRY(stream([&](std::span<const std::byte> piece) {
      next = std::ranges::copy(piece, next).out;
      return Status();
    }));
    return bytes.reshape(shape);
  };
  return make(std::move(result),
              !ranges || (shape().size() == 2 && ranges->type() == F32 &&
                          ranges->shape() == Shape{2, depth}),
              "the ranges must be those of one matrix's rows");
}

ElementType Recipe::type() const { return node->type; }

const Shape &Recipe::shape() const { return node->shape; }

uint64_t Recipe::sizeBytes() const {
  return denseSizeBytes(type(), shape()).value_or(0);
}

Status Recipe::check() const { return node->problem; }

Result<StridedTensor> Recipe::materialize() const {
  RADDLE_TRY(check());
  RADDLE_ASSIGN(StridedTensor tensor, node->evaluate());
  return tensor.makeDense();
}

Status Recipe::stream(const ByteSink &sink) const {
  RADDLE_TRY(check());
  if (node->stream)
    return node->stream(sink);

  RADDLE_ASSIGN(StridedTensor tensor, node->evaluate());
  if (tensor.shape.empty())
    tensor = tensor.broadcast({1});
  // Each piece of a transposed source may touch all its pages, so there are
  // few.
  constexpr size_t kPieceBytes = 2 << 20;
  constexpr size_t kMaxPieces = 32;
  int64_t rows = tensor.shape.front();
  auto pieces = static_cast<int64_t>(
      std::min(tensor.sizeBytes() / kPieceBytes + 1, kMaxPieces));
  int64_t step = rows / pieces + 1;
  for (int64_t row = 0; row < rows; row += step) {
    RADDLE_ASSIGN(
        StridedTensor piece,
        tensor.slice(0, row, 1, std::min(step, rows - row)).makeDense());
    RADDLE_TRY(sink({piece.data, piece.sizeBytes()}));
    if (tensor.file && !tensor.isEmpty())
      tensor.file->evict(tensor.footprint());
  }
  return {};
}

} // namespace raddle::format
