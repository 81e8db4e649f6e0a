// Turns the body of each `plan.weight` into a recipe, and runs those that it
// can.

#include "passes/emit/Weights.h"

#include "dialects/dist/Mesh.h"
#include "dialects/graph/TiedNames.h"
#include "dialects/graph/Training.h"
#include "dialects/plan/QuantizedOps.h"
#include "passes/emit/ElementType.h"
#include "passes/train/Optimizers.h"
#include "runtime/format/WeightFiles.h"
#include "runtime/format/WeightRecipe.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

namespace raddle::emit {
using format::Recipe;
using format::WeightRecipe;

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
class RecipeBuilder {
public:
  RecipeBuilder(ModuleOp module, format::Manifest &manifest,
                std::vector<Recipe> &data)
      : mesh(dist::getMesh(module)), manifest(manifest), data(data) {}

  /// Adds one recipe for each rank, or one for all.
  void describe(plan::WeightOp op, format::Weight &weight) {
    Value stored = op.getBody()->getTerminator()->getOperand(0);
    usedRank = false;
    for (int64_t rank = 0; rank < (mesh ? mesh.getNumDevices() : 1); ++rank) {
      if (mesh) // Microbatches come first, so a rank's number is also right
                // among them.
        coordinates = delinearize(rank, computeStrides(mesh.getExtents()));
      build(stored, *weight.add_recipes());
      if (!usedRank)
        break;
    }
  }

  /// Adds a recipe for the whole of `tensor`.
  void describe(const graph::StateTensor &tensor, format::Weight &weight) {
    WeightRecipe &recipe = *weight.add_recipes();
    recipe.set_type(storedType(tensor.type.getElementType()));
    for (Size extent : tensor.type.getShape())
      recipe.add_shape(evaluate(extent));
    auto names = llvm::to_vector_of<StringRef>(tensor.names);
    if (tensor.file.empty())
      setSource(names.front(), ArrayRef(names).drop_front(), recipe);
    else
      setFile(tensor.file, tensor.offsetBytes, tensor.strides, recipe);
  }

private:
  void build(Value tensor, WeightRecipe &recipe) {
    recipe.set_type(storedTypeOf(tensor));
    for (Size extent : graph::shapeOf(tensor))
      recipe.add_shape(evaluate(extent));
    for (Value operand : tensor.getDefiningOp()->getOperands())
      build(operand, *recipe.add_operands());

    auto setKind = [&](WeightRecipe::Kind kind) { recipe.set_kind(kind); };
    TypeSwitch<Operation *>(tensor.getDefiningOp())
        .Case([&](graph::WeightOp op) {
          if (op.getFile().empty())
            return setSource(op.getName(), graph::tiedNamesOf(op), recipe);
          setFile(op.getFile(), op.getOffsetBytes(), op.getStrides(), recipe);
        })
        .Case([&](graph::ConstantOp op) {
          setData(recipeOfElements(op.getValue(), tensor), recipe);
        })
        .Case([&](graph::SplatOp op) {
          auto scalar = RankedTensorType::get({}, op.getValue().getType());
          auto value = DenseElementsAttr::get(scalar, Attribute(op.getValue()));
          setKind(WeightRecipe::BROADCAST);
          setData(recipeOfElements(value, tensor), *recipe.add_operands());
        })
        .Case([&](graph::ReshapeOp) { setKind(WeightRecipe::RESHAPE); })
        .Case([&](graph::BroadcastOp) { setKind(WeightRecipe::BROADCAST); })
        .Case([&](graph::CastOp) { setKind(WeightRecipe::CAST); })
        .Case([&](graph::TransposeOp op) {
          setKind(WeightRecipe::TRANSPOSE);
          for (int64_t dim : op.getPermutation())
            recipe.add_permutation(dim);
        })
        .Case([&](graph::SliceOp op) {
          setKind(WeightRecipe::SLICE);
          recipe.set_dim(op.getDim());
          recipe.set_start(evaluate(op.getStart()));
          recipe.set_step(op.getStep());
        })
        .Case([&](graph::ConcatOp op) {
          setKind(WeightRecipe::CONCAT);
          recipe.set_dim(op.getDim());
        })
        .Case([&](plan::QuantizeOp op) {
          setKind(WeightRecipe::QUANTIZE);
          recipe.set_bits(op.getBits());
        })
        .Case([&](plan::RowRangesOp) { setKind(WeightRecipe::ROW_RANGES); })
        .Default([](Operation *op) {
          throw graph::BuildError("a weight cannot be made with " +
                                  op->getName().getStringRef());
        });
  }

  void setData(Recipe tensor, WeightRecipe &leaf) {
    leaf.set_kind(WeightRecipe::BLOB);
    leaf.set_type(tensor.type());
    leaf.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
    leaf.set_index(data.size());
    data.push_back(std::move(tensor));
  }

  void setFile(StringRef file, int64_t offsetBytes, ArrayRef<int64_t> strides,
               WeightRecipe &leaf) {
    setData(Recipe::file(file.str(), offsetBytes, leaf.type(),
                         statedShape(leaf), strides.vec()),
            leaf);
  }

  void setSource(StringRef name, ArrayRef<StringRef> tiedNames,
                 WeightRecipe &leaf) {
    auto [entry, isNew] =
        sourceIndices.try_emplace(name, manifest.sources_size());
    leaf.set_kind(WeightRecipe::SOURCE);
    leaf.set_index(entry->second);
    if (!isNew)
      return;
    format::Source &source = *manifest.add_sources();
    source.set_name(name.str());
    source.set_type(leaf.type());
    *source.mutable_shape() = leaf.shape();
    for (StringRef tied : tiedNames)
      source.add_tied_names(tied.str());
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
  format::Manifest &manifest;
  std::vector<Recipe> &data;
  llvm::StringMap<uint32_t> sourceIndices;
  SmallVector<int64_t> coordinates;
  bool usedRank = false;
};
} // namespace

static void describeState(ModuleOp module, RecipeBuilder &builder,
                          format::Manifest &manifest) {
  format::Training &training = *manifest.mutable_training();
  auto optimizer = module->getAttrOfType<StringAttr>(train::kOptimizerAttr);
  training.set_optimizer(optimizer == "sgd" ? format::Training::SGD
                                            : format::Training::ADAMW);
  for (const graph::StateTensor &tensor : graph::getStateTensors(module)) {
    format::StateTensor &entry = *training.add_tensors();
    entry.set_weight(manifest.weights_size());
    format::Weight &weight = *manifest.add_weights();
    weight.set_name(tensor.names.front().str());
    weight.set_is_parameter(true);
    builder.describe(tensor, weight);
    for (StringAttr name : tensor.names)
      entry.add_names(name.str());
    entry.set_type(storedType(tensor.type.getElementType()));
    for (Size extent : tensor.type.getShape())
      entry.add_shape(extent.getValue());
    entry.set_trains(tensor.trains);
  }
}

Result<Ingredients> describeWeights(ModuleOp module,
                                    const std::string &weightsPath,
                                    format::Manifest &manifest) {
  Ingredients ingredients;
  RecipeBuilder builder(module, manifest, ingredients.data);
  module.walk([&](plan::WeightOp op) {
    SmallVector<StringRef> names;
    for (auto source : op.getOps<graph::WeightOp>())
      names.push_back(source.getName());
    format::Weight &weight = *manifest.add_weights();
    weight.set_name(names.empty() ? "constant" : llvm::join(names, " + "));
    weight.set_is_parameter(!names.empty());
    builder.describe(op, weight);
  });
  if (graph::isTraining(module))
    describeState(module, builder, manifest);
  if (weightsPath.empty())
    return ingredients;
  if (manifest.sources().empty())
    return Error(Code::InvalidArgument,
                 "the model has its own weights, so --weights does not apply; "
                 "leave it out, or export the model on the meta device");
  RADDLE_ASSIGN(ingredients.sources, findSources(manifest, weightsPath));
  manifest.clear_sources();
  return ingredients;
}

static bool needsSource(const WeightRecipe &recipe) {
  return recipe.kind() == WeightRecipe::SOURCE ||
         llvm::any_of(recipe.operands(), needsSource);
}

/// Stores the data at the recipe's leaves, and points them to their blobs.
static Status appendData(const Ingredients &ingredients,
                         format::PlanWriter &writer, WeightRecipe &recipe) {
  for (WeightRecipe &operand : *recipe.mutable_operands())
    RADDLE_TRY(appendData(ingredients, writer, operand));
  if (recipe.kind() == WeightRecipe::BLOB) {
    RADDLE_ASSIGN(uint32_t blob,
                  writer.appendBlob(ingredients.data[recipe.index()]));
    recipe.set_index(blob);
  }
  return {};
}

Status appendWeight(const Ingredients &ingredients, format::PlanWriter &writer,
                    format::Weight &weight) {
  if (ingredients.sources.empty() && needsSource(weight.recipes(0))) {
    for (WeightRecipe &recipe : *weight.mutable_recipes())
      RADDLE_TRY(appendData(ingredients, writer, recipe));
    return {};
  }
  auto findLeaf = [&](const WeightRecipe &leaf) {
    return (leaf.kind() == WeightRecipe::SOURCE
                ? ingredients.sources
                : ingredients.data)[leaf.index()];
  };
  for (const WeightRecipe &described : weight.recipes()) {
    RADDLE_ASSIGN(Recipe recipe, assemble(described, findLeaf));
    RADDLE_ASSIGN(uint32_t blob, writer.appendBlob(recipe));
    weight.add_blobs(blob);
  }
  weight.clear_recipes();
  return {};
}

} // namespace raddle::emit
