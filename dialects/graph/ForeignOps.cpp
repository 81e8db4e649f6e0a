// The rules of the C library's functions, and of a plug-in's operators.

#include "dialects/graph/ForeignOps.h"

#include "dialects/graph/Builder.h"

#include "llvm/ADT/StringExtras.h"

#include "dialects/graph/ForeignEnums.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/graph/ForeignOps.cpp.inc"

namespace raddle::graph {

void registerForeignOps(GraphDialect &dialect) {
  RegisteredOperationName::insert<BitcastOp>(dialect);
  RegisteredOperationName::insert<CustomOp>(dialect);
  RegisteredOperationName::insert<LibmOp>(dialect);
}

LogicalResult LibmOp::verify() {
  if (getInputs().size() != (getKind() < LibmKind::Atan2 ? 1 : 2))
    return emitOpError("has the wrong number of operands for ")
           << stringifyEnum(getKind());
  if (!isa<FloatType>(elementTypeOf(*this)))
    return emitOpError("is defined only on floats");
  return verifySameElementType(*this, getOperands());
}

Signature BitcastOp::getSignature() {
  Signature signature = Signature::parallelOver(shapeOf(getInput()));
  signature.operands = {signature.result};
  return signature;
}

LogicalResult BitcastOp::verify() {
  unsigned bits = elementTypeOf(getInput()).getIntOrFloatBitWidth();
  if (bits < 32 || bits != elementTypeOf(*this).getIntOrFloatBitWidth())
    return emitOpError("needs two types of 32 bits, or of 64");
  return success();
}

Value libm(Builder &b, LibmKind kind, ArrayRef<Value> operands) {
  SmallVector<Value> alike(operands);
  for (Value operand : operands)
    if (!isa<FloatType>(elementTypeOf(operand)) ||
        elementTypeOf(operand) != elementTypeOf(operands.front()))
      throw BuildError(stringifyEnum(kind) +
                       " is defined only on floats of one type");
  b.broadcastTogether(alike);
  return LibmOp::create(b, kind, alike);
}

std::optional<Signature> matchOutput(StringRef pattern, int64_t output,
                                     TypeRange operands, StringRef summed,
                                     StringRef whole) {
  auto [inputs, outputs] = pattern.split(" -> ");
  auto results = llvm::to_vector(llvm::split(outputs, ", "));
  if (output >= std::ssize(results) || operands.empty() ||
      inputs.count(',') + 1 != operands.size())
    return std::nullopt;
  StringRef result = results[output];
  if (result.contains("...") != inputs.contains("..."))
    return std::nullopt;
  std::string ownSummed, ownWhole = whole.str();
  for (char letter : inputs)
    if (llvm::isAlpha(letter) && !result.contains(letter))
      (summed.contains(letter) ? ownSummed : ownWhole) += letter;
  try {
    return Signature::match((inputs + " -> " + result).str(), operands,
                            ownSummed, ownWhole);
  } catch (const std::out_of_range &) {
    return std::nullopt; // A letter is no operand's dimension.
  }
}

TensorType CustomOp::getOutputType(int64_t output) {
  auto whole =
      cast<TensorType>(cast<TypeAttr>(getOutputs()[output]).getValue());
  std::optional<Signature> signature = matchOutput(
      getPattern(), output, getOperandTypes(), getSummed(), getWhole());
  return signature ? TensorType::get(
                         signature->shapeOf(signature->result, getContext()),
                         whole.getElementType())
                   : whole;
}

Signature CustomOp::getSignature() {
  if (std::optional<Signature> declared =
          matchOutput(getPattern(), getIndex(), getOperandTypes(), getSummed(),
                      getWhole())) {
    declared->flopsPerPoint = 1;
    return *declared;
  }
  Signature signature;
  auto wholeDims = [&](Value tensor) {
    return llvm::map_to_vector<4>(shapeOf(tensor), [&](Size extent) {
      return signature.addFactor(extent, FactorKind::Whole);
    });
  };
  for (Value input : getInputs())
    signature.operands.push_back(wholeDims(input));
  signature.result = wholeDims(*this);
  return signature;
}

LogicalResult CustomOp::verify() {
  int64_t outputs = std::ssize(getOutputs());
  if (getIndex() < 0 || getIndex() >= outputs)
    return emitOpError("names a result that its call lacks");
  bool areInRange = true;
  getArguments().walk([&](DenseI64ArrayAttr tensor) {
    areInRange &=
        !tensor.empty() && uint64_t(tensor[0]) < getNumOperands() &&
        (tensor.size() == 1 || (tensor[1] >= 0 && tensor[1] < outputs));
  });
  if (!areInRange)
    return emitOpError("has an argument that names no operand or result");
  for (int64_t output = 0; output < outputs && !getPattern().empty(); ++output)
    if (!matchOutput(getPattern(), output, getOperandTypes(), getSummed(),
                     getWhole()))
      return emitOpError("does not fit its pattern");
  return success();
}

} // namespace raddle::graph
