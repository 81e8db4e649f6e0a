// The operations of the graph dialect that Ops.h declares. The other families
// have headers of their own.

include "dialects/graph/SourceOps.td"
include "dialects/graph/ElementwiseOps.td"
include "dialects/graph/ViewOps.td"
include "dialects/graph/IndexingOps.td"
include "dialects/graph/ReductionOps.td"
include "dialects/graph/CompositeOps.td"
