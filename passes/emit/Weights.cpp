// Turns the body of each `plan.weight` into a recipe, and runs it.

#include "passes/emit/Weights.h"

#include "dialects/dist/Mesh.h"
#include "dialects/plan/Ops.h"
#include "passes/emit/ElementType.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace raddle::emit {
using format::Recipe;

/// Unlike the attribute's own storage, this has a whole element for every
/// index.
static Recipe recipeOfElements(DenseElementsAttr elements, Value tensor) {
  size_t widthBytes = graph::typeOf(tensor).getElementBytes();
  std::vector<std::byte> bytes(elements.size() * widthBytes);
  auto *next = reinterpret_cast<uint8_t *>(bytes.data());
  auto append = [&](const APInt &bits) {
    llvm::StoreIntToMemory(bits, next, widthBytes);
    next += widthBytes;
  };
  if (isa<FloatType>(elements.getElementType()))
    for (const APFloat &element : elements.getValues<APFloat>())
      append(element.bitcastToAPInt());
  else
    llvm::for_each(elements.getValues<APInt>(), append);
  return Recipe::bytes(bytes, storedTypeOf(tensor),
                       elements.getType().getShape().vec());
}

namespace {
/// Builds one rank's recipes.
class RecipeBuilder {
public:
  RecipeBuilder(dist::MeshAttr mesh, int64_t rank) : mesh(mesh) {
    if (mesh)
      coordinates = delinearize(rank, computeStrides(mesh.getExtents()));
  }

  Result<Recipe> build(Value tensor) {
    std::vector<Recipe> inputs;
    for (Value operand : tensor.getDefiningOp()->getOperands()) {
      RADDLE_ASSIGN(Recipe input, build(operand));
      inputs.push_back(std::move(input));
    }
    return apply(tensor, inputs);
  }

  bool hasUsedRank() const { return usedRank; }

private:
  Result<Recipe> apply(Value tensor, const std::vector<Recipe> &inputs) {
    format::ElementType type = storedTypeOf(tensor);
    format::Shape shape;
    for (Size extent : graph::shapeOf(tensor))
      shape.push_back(evaluate(extent));

    return TypeSwitch<Operation *, Result<Recipe>>(tensor.getDefiningOp())
        .Case([&](graph::WeightOp op) {
          return Recipe::file(op.getFile().str(), op.getOffsetBytes(), type,
                              shape, op.getStrides().vec());
        })
        .Case([&](graph::ConstantOp op) {
          return recipeOfElements(op.getValue(), tensor);
        })
        .Case([&](graph::SplatOp op) {
          auto scalar = RankedTensorType::get({}, op.getValue().getType());
          return recipeOfElements(
                     DenseElementsAttr::get(scalar, Attribute(op.getValue())),
                     tensor)
              .broadcast(shape);
        })
        .Case([&](graph::ReshapeOp) { return inputs[0].reshape(shape); })
        .Case([&](graph::BroadcastOp) { return inputs[0].broadcast(shape); })
        .Case([&](graph::CastOp) { return inputs[0].cast(type); })
        .Case([&](graph::TransposeOp op) {
          return inputs[0].transpose(op.getPermutation().vec());
        })
        .Case([&](graph::SliceOp op) {
          return inputs[0].slice(op.getDim(), evaluate(op.getStart()),
                                 op.getStep(), shape[op.getDim()]);
        })
        .Case([&](graph::ConcatOp op) {
          return Recipe::concat(inputs, op.getDim());
        })
        .Default([](Operation *op) {
          return Error(Code::Internal, "a weight cannot be made with ",
                       op->getName().getStringRef().str());
        });
  }

  int64_t evaluate(Size size) {
    return graph::evaluate(size, [&](Size symbol) {
      std::optional<unsigned> axis = dist::axisOfCoordinate(mesh, symbol);
      if (!axis)
        throw graph::BuildError("a weight depends on " + symbol.str());
      usedRank = true;
      return coordinates[*axis];
    });
  }

  dist::MeshAttr mesh;
  SmallVector<int64_t> coordinates;
  bool usedRank = false;
};
} // namespace

static Result<RankRecipes> recipesOf(plan::WeightOp weight) {
  dist::MeshAttr mesh = dist::getMesh(weight);
  Value stored = weight.getBody()->getTerminator()->getOperand(0);
  RankRecipes recipes;
  for (int64_t rank = 0; rank < (mesh ? mesh.getNumDevices() : 1); ++rank) {
    RecipeBuilder builder(mesh, rank);
    RADDLE_ASSIGN(Recipe recipe, builder.build(stored));
    recipes.push_back(std::move(recipe));
    if (!builder.hasUsedRank())
      break;
  }
  return recipes;
}

Result<std::vector<RankRecipes>> describeWeights(func::FuncOp main,
                                                 format::Manifest &manifest) {
  std::vector<RankRecipes> recipes;
  for (auto op : main.getOps<plan::WeightOp>()) {
    SmallVector<StringRef> names;
    for (auto source : op.getOps<graph::WeightOp>())
      names.push_back(source.getName());
    format::Weight &weight = *manifest.add_weights();
    weight.set_name(names.empty() ? "constant" : llvm::join(names, " + "));
    weight.set_is_parameter(!names.empty());
    RADDLE_ASSIGN(recipes.emplace_back(), recipesOf(op));
  }
  return recipes;
}

Status appendWeight(const RankRecipes &recipes, format::PlanWriter &writer,
                    format::Weight &weight) {
  for (const Recipe &recipe : recipes) {
    Result<uint32_t> blob = writer.appendBlob(recipe);
    if (!blob.ok())
      return blob.error().within("storing '", weight.name(), "'");
    weight.add_blobs(*blob);
  }
  return {};
}

} // namespace raddle::emit
