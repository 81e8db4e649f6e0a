// Verifies buffers and steps, and gives `plan.repeat` its syntax.

#include "dialects/plan/Steps.h"

#define GET_OP_CLASSES
#include "dialects/plan/Steps.cpp.inc"

namespace raddle::plan {

template <typename... Ops> static void registerOps(Dialect &dialect) {
  (RegisteredOperationName::insert<Ops>(dialect), ...);
}

void registerStepOps(PlanDialect &dialect) {
  registerOps<
#define GET_OP_LIST
#include "dialects/plan/Steps.cpp.inc"
      >(dialect);
}

template <typename... Sources> static bool comesFrom(Value buffer) {
  if (Operation *source = buffer.getDefiningOp())
    return isa<Sources...>(source);
  auto repeat = dyn_cast<RepeatOp>(buffer.getParentBlock()->getParentOp());
  return repeat &&
         llvm::all_of(repeat.getBuffersOf(cast<BlockArgument>(buffer)),
                      comesFrom<Sources...>);
}

static LogicalResult verifyAccesses(Operation *step, ValueRange reads,
                                    ValueRange writes) {
  llvm::SmallDenseSet<Value, 8> used(reads.begin(), reads.end());
  for (Value buffer : writes) {
    if (!comesFrom<AllocateOp, OutputOp, ReadOp>(buffer))
      return step->emitOpError(
          "may write only to the arena, outputs and variables");
    if (!used.insert(buffer).second && !comesFrom<ReadOp>(buffer))
      return step->emitOpError("writes a buffer that it uses twice");
  }
  return success();
}

LogicalResult AllocateOp::verify() {
  for (Value below : getRestsOn())
    if (!below.getDefiningOp<AllocateOp>())
      return emitOpError("may rest only on buffers in the arena");
  return success();
}

LogicalResult OutputOp::verify() {
  if (llvm::count_if((*this)->getUsers(), llvm::IsaPred<func::ReturnOp>) != 1)
    return emitOpError("must be returned exactly once");
  return success();
}

LogicalResult RunOp::verify() {
  return verifyAccesses(*this, getReads(), getWrites());
}

LogicalResult RunOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return verifyKernelUse(*this, getKernelAttr(), getReads(), getWrites(),
                         symbols);
}

LogicalResult BranchOp::verify() {
  if (getReads().empty())
    return emitOpError("has no condition");
  return verifyAccesses(*this, getReads(), getWrites());
}

LogicalResult BranchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return graph::verifyBranch(
      *this, {getOnTrueAttr(), getOnFalseAttr()}, getReads().front(),
      getReads().drop_front().getTypes(), getWrites().getTypes(), symbols);
}

LogicalResult IterateOp::verify() {
  return verifyAccesses(*this, getReads(), getWrites());
}

LogicalResult IterateOp::verifySymbolUses(SymbolTableCollection &symbols) {
  return graph::verifyLoop(*this, getBodyAttr(), getCarried(), getCountAttr(),
                           getReads().getTypes(), getWrites().getTypes(),
                           symbols);
}

LogicalResult StartOp::verify() {
  if (failed(verifyExchange(*this, getKind(), getRead(), getWrite(), getDim(),
                            getPartExtentAttr())))
    return failure();
  return verifyAccesses(*this, getRead(), getWrite());
}

LogicalResult RepeatOp::verify() {
  if (getBuffers().size() != getCount() * getBody()->getNumArguments())
    return emitOpError("needs a buffer for each argument and iteration");
  for (BlockArgument argument : getBody()->getArguments())
    for (Value buffer : getBuffersOf(argument))
      if (buffer.getType() != argument.getType())
        return emitOpError("has a buffer of another type than its argument");

  int underWay = 0;
  for (Operation &step : *getBody()) {
    if (!isStep(&step))
      return emitOpError("may hold only steps");
    underWay += collectivesStartedBy(&step);
  }
  if (underWay != 0)
    return emitOpError("must wait for as many collectives as it starts");
  return success();
}

void RepeatOp::print(OpAsmPrinter &printer) {
  printer << ' ' << getCount() << " (";
  printer.increaseIndent();
  printer.increaseIndent();
  llvm::interleave(
      getBody()->getArguments(), printer,
      [&](BlockArgument argument) {
        printer.printNewline();
        printer << argument << " = [" << getBuffersOf(argument)
                << "] : " << argument.getType();
      },
      ",");
  printer.decreaseIndent();
  printer.decreaseIndent();
  printer << ") ";
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
  printer.printOptionalAttrDict((*this)->getAttrs(), {getCountAttrName()});
}

ParseResult RepeatOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::Argument> arguments;
  auto parseArgument = [&]() -> ParseResult {
    OpAsmParser::Argument &argument = arguments.emplace_back();
    SmallVector<OpAsmParser::UnresolvedOperand> buffers;
    return failure(
        parser.parseArgument(argument) || parser.parseEqual() ||
        parser.parseOperandList(buffers, AsmParser::Delimiter::Square) ||
        parser.parseColonType(argument.type) ||
        parser.resolveOperands(buffers, argument.type, state.operands));
  };
  Region &body = *state.addRegion();
  if (parser.parseAttribute(state.getOrAddProperties<Properties>().count,
                            parser.getBuilder().getI64Type()) ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren,
                                     parseArgument) ||
      parser.parseRegion(body, arguments))
    return failure();
  if (body.empty())
    body.emplaceBlock();
  return parser.parseOptionalAttrDict(state.attributes);
}

} // namespace raddle::plan
