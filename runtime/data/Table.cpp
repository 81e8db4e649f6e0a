// What the plan's inputs ask of every kind of table.

#include "runtime/data/Table.h"

#include "runtime/format/Sizes.h"

namespace raddle::runtime {

using namespace format;

std::vector<const Port *> dataPortsOf(const Manifest &manifest) {
  std::vector<const Port *> ports;
  for (const Port &port : manifest.inputs())
    if (port.setting() == Port::DATA)
      ports.push_back(&port);
  return ports;
}

std::optional<int64_t> fixedExtent(const Manifest &manifest, const Port &port,
                                   int dim) {
  if (dim >= port.shape_size())
    return std::nullopt;
  return constantOf(manifest, port.shape(dim));
}

std::optional<int64_t> findFixedExtent(const Manifest &manifest, int dim) {
  for (const Port *port : dataPortsOf(manifest))
    if (std::optional<int64_t> extent = fixedExtent(manifest, *port, dim))
      return extent;
  return std::nullopt;
}

Result<int64_t> chooseExtent(const Manifest &manifest, int dim,
                             std::optional<int64_t> asked, const char *option) {
  std::optional<int64_t> fixed = findFixedExtent(manifest, dim);
  if (!fixed && !asked)
    return Error(Code::InvalidArgument, "the plan leaves dimension ", dim,
                 " of its inputs dynamic; give ", option);
  if (fixed && (*fixed < 1 || asked.value_or(*fixed) != *fixed))
    return Error(Code::InvalidArgument, "the plan fixes ", option, " at ",
                 *fixed,
                 "; for another, translate the model with another --shape");
  return fixed ? *fixed : *asked;
}

Status checkSequenceLength(const Column &first, const DataOptions &options) {
  const Shape &row = first.rowShape;
  if (options.sequenceLength &&
      (row.empty() || row.front() != *options.sequenceLength))
    return Error(Code::InvalidArgument, "its rows have shape ", printShape(row),
                 ", and are not cut to ", *options.sequenceLength,
                 "; leave out --sequence-length");
  return {};
}

} // namespace raddle::runtime
