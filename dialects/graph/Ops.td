// Every operation of the graph dialect.

include "dialects/graph/SourceOps.td"
include "dialects/graph/ElementwiseOps.td"
include "dialects/graph/ViewOps.td"
include "dialects/graph/IndexingOps.td"
include "dialects/graph/ReductionOps.td"
include "dialects/graph/CompositeOps.td"
