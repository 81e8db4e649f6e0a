// The other names of the weights that are found by name.

#ifndef RADDLE_DIALECTS_GRAPH_TIEDNAMES_H
#define RADDLE_DIALECTS_GRAPH_TIEDNAMES_H

#include "dialects/graph/Ops.h"

#include "mlir/IR/BuiltinOps.h"

namespace raddle::graph {

/// On the module: from a weight's name to the list of its other names.
constexpr StringLiteral kTiedNamesAttr = "graph.tied_names";

inline SmallVector<StringRef> tiedNamesOf(WeightOp weight) {
  SmallVector<StringRef> names;
  auto module = weight->getParentOfType<ModuleOp>();
  if (auto table = module->getAttrOfType<DictionaryAttr>(kTiedNamesAttr))
    if (auto list = table.getAs<ArrayAttr>(weight.getName()))
      for (Attribute item : list)
        if (auto name = dyn_cast<StringAttr>(item))
          names.push_back(name);
  return names;
}

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_TIEDNAMES_H
