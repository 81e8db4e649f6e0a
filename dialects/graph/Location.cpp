// Locations that lead back to the model.

#include "dialects/graph/Location.h"

namespace raddle::graph {

Location nodeLocation(MLIRContext *context, StringRef node, StringRef file,
                      unsigned line) {
  auto name = StringAttr::get(context, node);
  if (file.empty())
    return NameLoc::get(name);
  return NameLoc::get(name, FileLineColLoc::get(context, file, line, 0));
}

std::string describeLocation(Location location) {
  auto node = location->findInstanceOf<NameLoc>();
  Location inner = node ? node.getChildLoc() : location;
  std::string source;
  if (auto line = inner->findInstanceOf<FileLineColLoc>())
    source = line.getFilename().str() + ":" + std::to_string(line.getLine());
  if (!node)
    return source;
  std::string text = "node '" + node.getName().str() + "'";
  return source.empty() ? text : text + " (" + source + ")";
}

} // namespace raddle::graph
