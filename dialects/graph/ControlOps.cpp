// Checks branches and loops against the functions that they call.

#include "dialects/graph/ControlOps.h"

#include "mlir/Interfaces/FunctionInterfaces.h"

#define GET_OP_CLASSES
#include "dialects/graph/ControlOps.cpp.inc"

namespace raddle::graph {

void registerControlOps(GraphDialect &dialect) {
  RegisteredOperationName::insert<BindOp>(dialect);
  RegisteredOperationName::insert<IfOp>(dialect);
  RegisteredOperationName::insert<LoopOp>(dialect);
}

Operation *findControlOp(Operation *scope) {
  Operation *found = nullptr;
  scope->walk([&](Operation *op) {
    if (isa<BindOp, IfOp, LoopOp>(op))
      found = op;
    return found ? WalkResult::interrupt() : WalkResult::advance();
  });
  return found;
}

static bool isScalar(Type tensor, unsigned bits) {
  auto type = cast<TensorType>(tensor);
  return type.getRank() == 0 && type.getElementType().isSignlessInteger(bits);
}

static LogicalResult verifyCall(Operation *op, FlatSymbolRefAttr name,
                                TypeRange arguments, TypeRange results,
                                SymbolTableCollection &symbols) {
  auto body = symbols.lookupNearestSymbolFrom<FunctionOpInterface>(op, name);
  if (!body)
    return op->emitOpError("names no function: ") << name;
  if (!llvm::equal(body.getArgumentTypes(), arguments) ||
      !llvm::equal(body.getResultTypes(), results))
    return op->emitOpError("does not have the types of ") << name;
  return success();
}

LogicalResult verifyBranch(Operation *op, ArrayRef<FlatSymbolRefAttr> bodies,
                           Value condition, TypeRange inputs, TypeRange outputs,
                           SymbolTableCollection &symbols) {
  if (!isScalar(condition.getType(), 1))
    return op->emitOpError("needs a boolean scalar as its condition");
  return success(llvm::all_of(bodies, [&](FlatSymbolRefAttr body) {
    return succeeded(verifyCall(op, body, inputs, outputs, symbols));
  }));
}

LogicalResult verifyLoop(Operation *op, FlatSymbolRefAttr body, int64_t carried,
                         Size count, TypeRange inputs, TypeRange outputs,
                         SymbolTableCollection &symbols) {
  if (carried < 0 ||
      size_t(carried) > std::min(inputs.size(), outputs.size()) ||
      !llvm::equal(inputs.take_front(carried), outputs.take_front(carried)))
    return op->emitOpError("must give the types that it carries");
  if (!count && (size_t(carried) != outputs.size() || carried == 0 ||
                 !isScalar(inputs.front(), 1)))
    return op->emitOpError("needs a count, or else must carry a boolean scalar "
                           "first and stack nothing");
  SmallVector<Type> results(outputs.take_front(carried));
  for (Type output : outputs.drop_front(carried)) {
    auto stack = cast<TensorType>(output);
    if (stack.getRank() == 0 || stack.getDim(0) != count)
      return op->emitOpError("must stack one row for each iteration");
    results.push_back(
        TensorType::get(stack.getShape().drop_front(), stack.getElementType()));
  }
  return verifyCall(op, body, inputs, results, symbols);
}

LogicalResult IfOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyBranch(*this, {getOnTrueAttr(), getOnFalseAttr()},
                      getCondition(), getInputs().getTypes(), getResultTypes(),
                      symbols);
}

LogicalResult LoopOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyLoop(*this, getBodyAttr(), getCarried(), getCountAttr(),
                    getOperandTypes(), getResultTypes(), symbols);
}

LogicalResult BindOp::verify() {
  if (getSymbol().getKind() != SizeKind::Symbol)
    return emitOpError("binds only a symbol");
  if (!isScalar(getValue().getType(), 64))
    return emitOpError("needs a scalar of type i64");
  return success();
}

} // namespace raddle::graph
