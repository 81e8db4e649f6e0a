// Locations that lead back to the model.

#ifndef RADDLE_DIALECTS_GRAPH_LOCATION_H
#define RADDLE_DIALECTS_GRAPH_LOCATION_H

#include "dialects/graph/Types.h"

#include "mlir/IR/Location.h"

#include <string>

namespace raddle::graph {

/// The model's node, and the source line that made it if the file says.
Location nodeLocation(MLIRContext *context, StringRef node, StringRef file = "",
                      unsigned line = 0);

/// "node 'add_3' (model.py:12)". Empty for an unknown location.
std::string describeLocation(Location location);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_LOCATION_H
