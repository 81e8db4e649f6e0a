// Follows a recipe's message from its leaves up.

#include "runtime/format/WeightRecipe.h"

namespace raddle::format {

static Result<Recipe> applyToOne(const WeightRecipe &recipe,
                                 const Recipe &operand) {
  Shape shape = statedShape(recipe);
  switch (recipe.kind()) {
  case WeightRecipe::RESHAPE:
    return operand.reshape(shape);
  case WeightRecipe::BROADCAST:
    return operand.broadcast(shape);
  case WeightRecipe::CAST:
    return operand.cast(recipe.type());
  case WeightRecipe::TRANSPOSE:
    return operand.transpose(
        {recipe.permutation().begin(), recipe.permutation().end()});
  case WeightRecipe::SLICE:
    if (recipe.dim() < 0 || recipe.dim() >= std::ssize(shape))
      return Error(Code::Corrupt, "a slice is along no dimension");
    return operand.slice(recipe.dim(), recipe.start(), recipe.step(),
                         shape[recipe.dim()]);
  case WeightRecipe::QUANTIZE:
    return operand.quantize(recipe.bits());
  case WeightRecipe::ROW_RANGES:
    return operand.rowRanges();
  default:
    return Error(Code::Corrupt, "an operation is of an unknown kind");
  }
}

static Result<Recipe> applyOperation(const WeightRecipe &recipe,
                                     const LeafFinder &findLeaf) {
  if (recipe.kind() == WeightRecipe::SOURCE ||
      recipe.kind() == WeightRecipe::BLOB)
    return findLeaf(recipe);
  std::vector<Recipe> operands;
  for (const WeightRecipe &operand : recipe.operands()) {
    RADDLE_ASSIGN(Recipe assembled, assemble(operand, findLeaf));
    operands.push_back(std::move(assembled));
  }
  if (recipe.kind() == WeightRecipe::CONCAT)
    return Recipe::concat(std::move(operands), recipe.dim());
  if (recipe.kind() == WeightRecipe::QUANTIZE && operands.size() == 2)
    return operands[0].quantize(recipe.bits(), &operands[1]);
  if (operands.size() != 1)
    return Error(Code::Corrupt, "an operation has ", operands.size(),
                 " operands instead of 1");
  return applyToOne(recipe, operands.front());
}

Result<Recipe> assemble(const WeightRecipe &recipe,
                        const LeafFinder &findLeaf) {
  RADDLE_ASSIGN(Recipe result, applyOperation(recipe, findLeaf));
  RADDLE_TRY(result.check());
  if (result.type() != recipe.type() || result.shape() != statedShape(recipe))
    return Error(Code::Corrupt, "an operation gives ", nameOf(result.type()),
                 printShape(result.shape()), ", but states ",
                 nameOf(recipe.type()), printShape(statedShape(recipe)));
  return result;
}

} // namespace raddle::format
