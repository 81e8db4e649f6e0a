// Matches the tensors of a safetensors file to the model's inputs.

#include "runtime/data/Table.h"

#include "runtime/exec/Binding.h"
#include "runtime/format/Sizes.h"

#include <algorithm>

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

static Result<Column> makeColumn(const TensorView &tensor, const Port &port,
                                 const Manifest &manifest) {
  auto refuse = [&](const auto &...remedy) {
    return Error(Code::InvalidArgument, "'", tensor.name, "' is ",
                 nameOf(tensor.type), printShape(tensor.shape),
                 ", but the plan takes batches of ",
                 printPortType(manifest, port), "; ", remedy...);
  };
  if (std::ssize(tensor.shape) != port.shape_size())
    return refuse("give it ", port.shape_size(),
                  " dimension(s), with the rows along the first");
  for (int dim = 1; dim < port.shape_size(); ++dim)
    if (auto fixed = fixedExtent(manifest, port, dim);
        fixed && *fixed != tensor.shape[dim])
      return refuse("dimension ", dim, " must be ", *fixed,
                    ", unless the model is translated with another --shape");

  Column column = {&port, {tensor.shape.begin() + 1, tensor.shape.end()}};
  column.strideBytes = denseSizeBytes(tensor.type, column.rowShape).value_or(0);
  if (tensor.type == port.type())
    return column;
  if (isFloat(tensor.type) || isFloat(port.type()))
    return refuse("convert it to ", nameOf(port.type()));
  column.storedType = IntegerType::of(tensor.type);
  return column;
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

Result<Table> readTensorTable(const SafetensorsFile &file,
                              const Manifest &manifest,
                              const DataOptions &options) {
  std::vector<TensorView> tensors = file.tensors();
  Table table;
  for (const Port *port : dataPortsOf(manifest)) {
    auto tensor = std::ranges::find(tensors, std::string_view(port->name()),
                                    &TensorView::name);
    if (tensor == tensors.end()) {
      std::string names;
      for (const TensorView &other : tensors)
        names += joinText(names.empty() ? "'" : ", '", other.name, "'");
      return Error(Code::InvalidArgument, "the tensor '", port->name(),
                   "' is missing, which the plan takes as ",
                   printPortType(manifest, *port), "; the file has ",
                   names.empty() ? "none" : names);
    }
    RADDLE_ASSIGN(Column column, makeColumn(*tensor, *port, manifest));
    column.offsetBytes = file.offsetBytesOf(*tensor);
    uint64_t rows = tensor->shape.front();
    if (!table.columns.empty() && rows != table.rowCount)
      return Error(Code::InvalidArgument, "'", port->name(), "' has ", rows,
                   " rows, but '", table.columns.front().port->name(), "' has ",
                   table.rowCount, "; give every tensor the same number");
    table.rowCount = rows;
    table.columns.push_back(std::move(column));
  }
  if (table.rowCount == 0)
    return Error(Code::InvalidArgument,
                 "its tensors have no rows; give them at least one");
  RADDLE_TRY(checkSequenceLength(table.columns.front(), options));
  return table;
}

} // namespace raddle::runtime
