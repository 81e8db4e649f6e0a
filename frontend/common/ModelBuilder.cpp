// Assembles `@main`, and keeps its types in step with the solved sizes.

#include "frontend/common/ModelBuilder.h"

#include "dialects/graph/ControlOps.h"
#include "dialects/graph/ForeignOps.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle::frontend {

using graph::BuildError;

ModelBuilder::ModelBuilder(MLIRContext *context, const ImportOptions &options)
    : graph::Builder(UnknownLoc::get(context), context), options(options),
      symbols(context), solver(*this, symbols), state(options.frozen) {
  context->loadDialect<graph::GraphDialect, func::FuncDialect>();
  setListener(&limits);
  module = ModuleOp::create(getLoc());
  setInsertionPointToEnd(module->getBody());
  main = create<func::FuncOp>("main", getFunctionType({}, {}));
  setInsertionPointToEnd(main.addEntryBlock());
}

Size ModelBuilder::symbol(StringRef name, int64_t example) {
  return resolve(symbols.lookUp(name, example));
}

void ModelBuilder::applyFixedShape(StringRef name, ArrayRef<Size> shape) {
  for (const auto &[input, extents] : options.fixedShapes) {
    if (input != name)
      continue;
    try {
      if (extents.size() != shape.size())
        throw BuildError(llvm::formatv("it has {0} dimensions, not {1}",
                                       shape.size(), extents.size()));
      for (auto [declared, extent] : llvm::zip(shape, extents))
        requireEqual(declared, size(extent));
    } catch (const BuildError &error) {
      throw BuildError(llvm::formatv(
          "--shape {0}={1:$[x]} does not fit that input's shape, {2}: {3}",
          name, llvm::make_range(extents.begin(), extents.end()),
          graph::formatShape(shape), error.what()));
    }
  }
}

Value ModelBuilder::addInput(StringRef name, ArrayRef<Size> shape,
                             Type elementType) {
  if (llvm::is_contained(inputNames, name))
    throw BuildError("the model has two inputs named '" + name + "'");
  ModelLimits::checkRank(shape.size());
  for (auto [dim, extent] : llvm::enumerate(shape))
    symbols.noteDimension(extent, name + " dimension " + Twine(dim));
  applyFixedShape(name, shape);
  Shape extents;
  for (Size extent : shape)
    extents.push_back(resolve(extent));
  inputNames.push_back(name.str());
  return main.front().addArgument(graph::TensorType::get(extents, elementType),
                                  getLoc());
}

void ModelBuilder::addOutput(StringRef name, Value value) {
  // Results are stored by name, so a repeated name needs a suffix.
  std::string unique = name.str();
  for (int copy = 2; llvm::is_contained(outputNames, unique); ++copy)
    unique = llvm::formatv("{0}_{1}", name, copy);
  outputNames.push_back(unique);
  outputs.push_back(value);
}

void ModelBuilder::probe(StringRef name, Value value) {
  if (value && bodyDepth == 0 && options.probes.erase(name))
    addOutput(("probe:" + name).str(), value);
}

/// The offset past a tensor's last byte, or nothing if it makes no sense.
static std::optional<int64_t> endOffsetBytes(int64_t offsetBytes,
                                             ArrayRef<int64_t> shape,
                                             ArrayRef<int64_t> strides,
                                             int64_t elementBytes) {
  auto isNegative = [](int64_t value) { return value < 0; };
  if (offsetBytes < 0 || shape.size() != strides.size() ||
      llvm::any_of(shape, isNegative) || llvm::any_of(strides, isNegative))
    return std::nullopt;
  if (llvm::is_contained(shape, 0))
    return 0;
  std::optional<int64_t> span = 1;
  for (auto [extent, stride] : llvm::zip(shape, strides))
    if (span)
      span = llvm::checkedMulAdd(extent - 1, stride, *span);
  return span ? llvm::checkedMulAdd(*span, elementBytes, offsetBytes) : span;
}

Value ModelBuilder::weight(StringRef name, StringRef file, int64_t offsetBytes,
                           ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
                           Type elementType) {
  auto type = graph::TensorType::get(graph::constantShape(getContext(), shape),
                                     elementType);
  std::optional<int64_t> end =
      endOffsetBytes(offsetBytes, shape, strides, type.getElementBytes());
  if (!end)
    throw BuildError("the weight '" + name +
                     "' has an impossible layout; export the model again");
  uint64_t fileBytes = 0;
  if (std::error_code error = llvm::sys::fs::file_size(file, fileBytes))
    throw BuildError("cannot read '" + file + "': " + error.message());
  if (uint64_t(*end) > fileBytes)
    throw BuildError(llvm::formatv(
        "the weight '{0}' ends at byte {1}, but '{2}' has only {3} bytes; the "
        "file is truncated, so copy or export it again",
        name, *end, file, fileBytes));
  if (*end == 0)
    return splat(0.0, elementType, type.getShape());

  Value &value = weights[{getStringAttr(file), offsetBytes,
                          getDenseI64ArrayAttr(strides), type}];
  if (!value || isTraining())
    value = create<graph::WeightOp>(type, name, file, offsetBytes, strides);
  return value;
}

void ModelBuilder::rewriteSizes() {
  DenseMap<Type, Type> newTypes;
  auto resolved = [&](Type old) {
    Type &type = newTypes[old];
    if (!type) {
      auto tensor = llvm::cast<graph::TensorType>(old);
      Shape shape(tensor.getShape());
      for (Size &extent : shape)
        extent = resolve(extent);
      type = graph::TensorType::get(shape, tensor.getElementType());
    }
    return type;
  };
  auto rewrite = [&](Value value) { value.setType(resolved(value.getType())); };
  AttrTypeReplacer attributes;
  attributes.addReplacement([&](Size size) {
    return std::pair<Attribute, WalkResult>(resolve(size), WalkResult::skip());
  });
  for (auto function : module->getOps<func::FuncOp>()) {
    llvm::for_each(function.front().getArguments(), rewrite);
    for (Operation &op : function.front()) {
      llvm::for_each(op.getResults(), rewrite);
      if (isa<graph::CustomOp, graph::LoopOp, graph::SizeOp, graph::SliceOp>(
              op))
        op.setAttrs(llvm::cast<DictionaryAttr>(
            attributes.replace(op.getAttrDictionary())));
    }
  }
}

void ModelBuilder::requireEqual(Size lhs, Size rhs) {
  solver.requireEqual(lhs, rhs);
  if (solver.takeChange())
    rewriteSizes();
}

void ModelBuilder::requireNonNegative(Size size, const Twine &message) {
  solver.requireNonNegative(size, message.str());
  if (solver.takeChange())
    rewriteSizes();
}

Size ModelBuilder::resolve(Size size) { return solver.resolve(size); }

std::optional<bool> ModelBuilder::decideNonNegative(Size size) {
  return solver.decideNonNegative(size);
}

void ModelBuilder::checkFixedShapesWereUsed() {
  auto isNamed = [](StringRef name) { return !name.empty(); };
  for (const auto &[name, extents] : options.fixedShapes)
    if (!llvm::is_contained(inputNames, name))
      throw BuildError(
          "--shape names '" + name +
          "', which is not an input; the inputs are " +
          llvm::join(llvm::make_filter_range(inputNames, isNamed), ", "));
}

/// The symbols that the inputs' shapes determine, and the bound ones. Throws if
/// others are in use.
llvm::SmallSetVector<Size, 4> ModelBuilder::readableSymbols() {
  llvm::SmallSetVector<Size, 4> readable;
  for (Value input : main.front().getArguments())
    for (Size extent : graph::shapeOf(input))
      if (auto range = ShapeFacts::rangeWhereNonNegative(extent);
          range && !range->high)
        readable.insert(graph::symbolsOf(extent).front());

  llvm::SetVector<Size> sizes;
  for (Value input : main.front().getArguments())
    sizes.insert_range(graph::shapeOf(input));
  module->walk([&](Operation *op) {
    if (auto bind = dyn_cast<graph::BindOp>(op))
      readable.insert(bind.getSymbol());
    for (Value result : op->getResults())
      sizes.insert_range(graph::shapeOf(result));
    for (NamedAttribute attribute : op->getAttrs())
      if (auto size = dyn_cast<Size>(attribute.getValue()))
        sizes.insert(size);
  });
  for (Size size : sizes)
    for (Size symbol : graph::symbolsOf(size))
      if (!readable.contains(symbol))
        throw BuildError("the size " + symbols.describe(symbol) +
                         " cannot be read from the shape of any input; fix the "
                         "inputs' shapes with --shape");
  return readable;
}

OwningOpRef<ModuleOp> ModelBuilder::finish() {
  Block &body = main.front();
  setLoc(main.getLoc());
  SmallVector<NamedAttribute> examples;
  try {
    if (outputs.empty())
      throw BuildError("the model has no outputs");
    setInsertionPointToEnd(&body);
    if (isTraining())
      chooseTrainingResults();
    checkFixedShapesWereUsed();
    setLoc(main.getLoc());
    create<func::ReturnOp>(outputs);
    closeBodies();
    nameSettings();
    rewriteSizes();

    setInsertionPointToStart(&body);
    SmallVector<ShapeGuard> guards(solver.getGuards());
    guardBoundSymbols(guards);
    for (const ShapeGuard &guard : guards)
      OpBuilder::create<graph::RequireOp>(guard.location, guard.nonNegative,
                                          guard.message);
    for (Size symbol : readableSymbols())
      examples.emplace_back(symbol.getName(),
                            getI64IntegerAttr(symbols.example(symbol)));
  } catch (const BuildError &error) {
    mlir::emitError(main.getLoc(), error.what());
    return nullptr;
  }

  module.get()->setAttr(graph::kExampleSizesAttr, getDictionaryAttr(examples));
  for (auto function : module->getOps<func::FuncOp>())
    function.setType(
        getFunctionType(function.front().getArgumentTypes(),
                        function.front().getTerminator()->getOperandTypes()));
  for (auto [index, name] : llvm::enumerate(inputNames))
    main.setArgAttr(index, graph::kNameAttr, getStringAttr(name));
  for (auto [index, name] : llvm::enumerate(outputNames))
    main.setResultAttr(index, graph::kNameAttr, getStringAttr(name));
  markTrainingPorts();
  if (failed(verify(*module)))
    return nullptr;
  return std::move(module);
}

} // namespace raddle::frontend
