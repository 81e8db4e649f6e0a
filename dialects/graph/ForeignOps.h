// The graph operations that the C library or a plug-in computes.

#ifndef RADDLE_DIALECTS_GRAPH_FOREIGNOPS_H
#define RADDLE_DIALECTS_GRAPH_FOREIGNOPS_H

#include "dialects/graph/Ops.h"

#include "dialects/graph/ForeignEnums.h.inc"
#define GET_OP_CLASSES
#include "dialects/graph/ForeignOps.h.inc"

namespace raddle::graph {

/// Part of the dialect's initialization.
void registerForeignOps(GraphDialect &dialect);

/// The operands broadcast. Throws `BuildError` unless they are floats.
Value libm(Builder &b, LibmKind kind, ArrayRef<Value> operands);

/// The factors of one result of a plug-in's `pattern`. A letter that the result
/// lacks is whole unless it is `summed`. Nothing if the operands do not fit.
std::optional<Signature> matchOutput(StringRef pattern, int64_t output,
                                     TypeRange operands, StringRef summed,
                                     StringRef whole);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_FOREIGNOPS_H
