// What `raddle plan` prints.

#ifndef RADDLE_TOOLS_RADDLE_TRANSLATE_PLANREPORT_H
#define RADDLE_TOOLS_RADDLE_TRANSLATE_PLANREPORT_H

#include "passes/search/SearchRequest.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle {

/// `module` is the model, as the search leaves it.
std::string reportAsText(const simulate::Choice &choice, ModuleOp module,
                         const cluster::Cluster &cluster);
std::string reportAsJson(const simulate::Choice &choice, ModuleOp module,
                         const cluster::Cluster &cluster);

} // namespace raddle

#endif // RADDLE_TOOLS_RADDLE_TRANSLATE_PLANREPORT_H
