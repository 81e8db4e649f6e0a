// Registers the graph dialect, and holds its generated code.

#include "dialects/graph/Ops.h"

#include "dialects/graph/CacheOps.h"
#include "dialects/graph/ControlOps.h"
#include "dialects/graph/ForeignOps.h"
#include "dialects/graph/Generation.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/TrainingOps.h"

#include "mlir/IR/DialectImplementation.h"

#include "llvm/ADT/TypeSwitch.h"

#include "dialects/graph/Dialect.cpp.inc"
#include "dialects/graph/Enums.cpp.inc"
#include "dialects/graph/Interfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/graph/Attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/graph/Types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/graph/Ops.cpp.inc"

namespace raddle::graph {

void GraphDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "dialects/graph/Attributes.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/graph/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/graph/Ops.cpp.inc"
      >();
  registerCacheOps(*this);
  registerControlOps(*this);
  registerForeignOps(*this);
  registerGenerationOps(*this);
  registerRoutingOps(*this);
  registerTrainingOps(*this);
}

Operation *GraphDialect::materializeConstant(OpBuilder &builder,
                                             Attribute value, Type type,
                                             Location location) {
  if (auto elements = dyn_cast<DenseIntOrFPElementsAttr>(value))
    return ConstantOp::create(builder, location, type, elements);
  return SplatOp::create(builder, location, type, cast<TypedAttr>(value));
}

LogicalResult verifySameElementType(Operation *op, ValueRange tensors) {
  for (Value tensor : tensors)
    if (elementTypeOf(tensor) != elementTypeOf(tensors.front()))
      return op->emitOpError("mixes ") << elementTypeOf(tensors.front())
                                       << " and " << elementTypeOf(tensor);
  return success();
}

LogicalResult verifyDim(Operation *op, Value tensor, int64_t dim) {
  if (dim < 0 || dim >= typeOf(tensor).getRank())
    return op->emitOpError("names dimension ")
           << dim << " of " << formatShape(shapeOf(tensor));
  return success();
}

} // namespace raddle::graph
