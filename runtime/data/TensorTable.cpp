// Matches the tensors of a safetensors file to the model's inputs.

#include "runtime/data/Table.h"
#include "runtime/exec/Binding.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;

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
