// Solves the symbols from the inputs' shapes, and explains what does not fit.

#include "runtime/exec/Binding.h"

#include "runtime/format/Sizes.h"

#include <algorithm>

namespace raddle::runtime {

using namespace format;
using Ports = google::protobuf::RepeatedPtrField<Port>;

template <typename... Pieces> static Error refuse(const Pieces &...pieces) {
  return Error(Code::InvalidArgument, pieces...);
}

static void appendItem(std::string &list, const std::string &item,
                       const char *separator = ", ") {
  list += (list.empty() ? "" : separator) + item;
}

std::string printPortType(const Manifest &manifest, const Port &port) {
  std::string shape;
  for (uint32_t size : port.shape())
    appendItem(shape, printSize(manifest, size));
  return joinText(nameOf(port.type()), "[", shape, "]");
}

static PortBlock makeBlock(const Ports &ports) {
  PortBlock block;
  for (const Port &port : ports)
    block.entries.push_back({Shape(port.shape_size())});
  return block;
}

Binding::Binding(const Manifest &manifest, int rank)
    : manifest(&manifest), ordered(manifest.inputs_size()),
      symbolValues(symbolsOnRank(manifest, rank)),
      sizeValues(manifest.sizes_size()), isPending(manifest.symbols_size()),
      isSizePending(manifest.sizes_size()),
      inputBlock(makeBlock(manifest.inputs())),
      outputBlock(makeBlock(manifest.outputs())) {}

Status Binding::bindInputs(std::span<const TensorView> tensors) {
  RADDLE_TRY(orderByName(tensors));
  RADDLE_TRY(checkElements());
  RADDLE_TRY(solveSymbols());
  unbindAll();
  RADDLE_TRY(evaluateAt(0));
  RADDLE_TRY(checkExtents());
  RADDLE_TRY(checkGuards());
  return layOutPorts();
}

Status Binding::bindSymbols(std::span<const int64_t> values) {
  for (int index = 0; index < manifest->symbols_size(); ++index)
    if (manifest->symbols(index).has_from_input() ||
        manifest->symbols(index).has_is_cache_pages())
      symbolValues[index] = values[index];
  unbindAll();
  RADDLE_TRY(evaluateAt(0));
  RADDLE_TRY(checkGuards());
  return layOutPorts();
}

void Binding::unbindAll() {
  for (int index = 0; index < manifest->symbols_size(); ++index) {
    isPending[index] = manifest->symbols(index).has_is_bound();
    if (isPending[index])
      symbolValues[index] = 0;
  }
}

Status Binding::bindData(uint32_t symbol, int64_t value) {
  if (value < 0)
    return refuse("the size '",
                  manifest->symbols(static_cast<int>(symbol)).name(),
                  "', which the model reads from a tensor, is ", value,
                  "; check the inputs' values");
  symbolValues[symbol] = value;
  isPending[symbol] = false;
  RADDLE_TRY(evaluateAt(selected));
  RADDLE_TRY(checkGuards());
  return layOutPorts();
}

void Binding::setCachePages(int64_t pages) {
  for (int index = 0; index < manifest->symbols_size(); ++index)
    if (manifest->symbols(index).has_is_cache_pages())
      symbolValues[index] = pages;
}

int64_t Binding::cachePages() const {
  for (int index = 0; index < manifest->symbols_size(); ++index)
    if (manifest->symbols(index).has_is_cache_pages())
      return symbolValues[index];
  return 0;
}

Status Binding::selectMicrobatch(uint32_t index) {
  return index == selected ? Status() : evaluateAt(index);
}

Status Binding::evaluateAt(uint32_t microbatch) {
  selected = microbatch;
  for (int index = 0; index < manifest->symbols_size(); ++index)
    if (manifest->symbols(index).has_is_microbatch())
      symbolValues[index] = microbatch;
  bool waits = std::ranges::find(isPending, true) != isPending.end();
  std::fill(isSizePending.begin(), isSizePending.end(), false);
  for (int index = 0; waits && index < manifest->sizes_size(); ++index) {
    const Size &size = manifest->sizes(index);
    if (size.kind() == Size::SYMBOL)
      isSizePending[index] = isPending[size.value()];
    else if (size.kind() != Size::CONSTANT)
      isSizePending[index] =
          isSizePending[size.lhs()] || isSizePending[size.rhs()];
  }
  return evaluateSizes(*manifest, symbolValues, sizeValues);
}

Result<int64_t> Binding::count(uint32_t index) const {
  int64_t value = size(index);
  if (value < 0 || value > kMaxBufferBytes)
    return refuse("the inputs are too ", value < 0 ? "small" : "large",
                  " for this model: the size ", printSize(*manifest, index),
                  " comes to ", value, explain(index));
  return value;
}

Status Binding::orderByName(std::span<const TensorView> tensors) {
  std::string problems;
  for (int index = 0; index < manifest->inputs_size(); ++index) {
    std::string_view name = manifest->inputs(index).name();
    auto count = std::ranges::count(tensors, name, &TensorView::name);
    if (count == 1)
      ordered[index] = *std::ranges::find(tensors, name, &TensorView::name);
    else
      appendItem(problems, joinText("input '", name,
                                    count == 0 ? "' is missing"
                                               : "' is given more than once"));
  }
  for (const TensorView &tensor : tensors)
    if (std::ranges::none_of(manifest->inputs(), [&](const Port &port) {
          return port.name() == tensor.name;
        }))
      appendItem(problems,
                 joinText("there is no input named '", tensor.name, "'"));
  if (problems.empty())
    return {};

  std::string expected;
  for (const Port &port : manifest->inputs())
    appendItem(expected, joinText("'", port.name(), "' as ",
                                  printPortType(*manifest, port)));
  return refuse(problems, "; the plan takes ",
                expected.empty() ? "no inputs" : expected);
}

Status Binding::checkElements() const {
  for (int index = 0; index < manifest->inputs_size(); ++index) {
    const Port &port = manifest->inputs(index);
    const TensorView &tensor = ordered[index];
    if (tensor.type != port.type())
      return refuse("input '", port.name(), "' has type ", nameOf(tensor.type),
                    ", but the plan takes ", printPortType(*manifest, port),
                    "; convert it to ", nameOf(port.type()));
    if (std::ssize(tensor.shape) != port.shape_size())
      return refuse("input '", port.name(), "' has shape ",
                    printShape(tensor.shape), ", but the plan takes ",
                    printPortType(*manifest, port), "; give it ",
                    port.shape_size(), " dimension(s)");
    if (denseSizeBytes(tensor.type, tensor.shape) != std::ssize(tensor.bytes))
      return refuse("input '", port.name(), "' has ", tensor.bytes.size(),
                    " bytes, which does not match ", nameOf(tensor.type),
                    printShape(tensor.shape));
    if (tensor.type == BOOL &&
        std::ranges::any_of(
            tensor.bytes, [](std::byte value) { return value > std::byte{1}; }))
      return refuse("input '", port.name(),
                    "' is bool, so each of its bytes must be 0 or 1");
  }
  return {};
}

Status Binding::solveSymbols() {
  for (int index = 0; index < manifest->symbols_size(); ++index) {
    const Symbol &symbol = manifest->symbols(index);
    if (!symbol.has_from_input())
      continue;
    const Symbol::FromInput &source = symbol.from_input();
    const TensorView &tensor = ordered[source.input()];
    __int128 multiple = __int128{tensor.shape[source.dim()]} - source.offset();
    __int128 value = multiple / source.scale();
    if (multiple % source.scale() != 0 || value < 0 || value > INT64_MAX)
      return refuse("input '", tensor.name, "' has shape ",
                    printShape(tensor.shape), ", but the plan takes ",
                    printPortType(*manifest, manifest->inputs(static_cast<int>(
                                                 source.input()))),
                    ", and no whole number ", symbol.name(),
                    " gives dimension ", source.dim(), " that extent");
    symbolValues[index] = static_cast<int64_t>(value);
  }
  return {};
}

Status Binding::checkExtents() const {
  for (int index = 0; index < manifest->inputs_size(); ++index) {
    const Port &port = manifest->inputs(index);
    std::span<const int64_t> shape = ordered[index].shape;
    for (int dim = 0; dim < port.shape_size(); ++dim)
      if (shape[dim] != size(port.shape(dim)))
        return refuse("input '", port.name(), "' has shape ", printShape(shape),
                      ", but the plan takes ", printPortType(*manifest, port),
                      ", so dimension ", dim, " must be ",
                      size(port.shape(dim)), explain(port.shape(dim)));
  }
  return {};
}

Status Binding::checkGuards() const {
  for (const Guard &guard : manifest->guards())
    if (size(guard.non_negative()) < 0 && !isSizePending[guard.non_negative()])
      return refuse(
          "the inputs break a condition of the model: ", guard.message(),
          explain(guard.non_negative()),
          "; use shapes that meet it, or export the model for these shapes",
          guard.location().empty() ? "" : "\n  required by ", guard.location());
  return {};
}

Status Binding::layOutPorts() {
  auto layOut = [&](const Ports &ports, PortBlock &block) -> Status {
    block.sizeBytes = 0;
    for (int index = 0; index < ports.size(); ++index) {
      const Port &port = ports[index];
      PortBlock::Entry &entry = block.entries[index];
      for (int dim = 0; dim < port.shape_size(); ++dim) {
        entry.shape[dim] = 0;
        if (!isSizePending[port.shape(dim)]) {
          RADDLE_ASSIGN(entry.shape[dim], count(port.shape(dim)));
        }
      }
      entry.offsetBytes = block.sizeBytes;
      entry.sizeBytes =
          denseSizeBytes(port.type(), entry.shape).value_or(INT64_MAX);
      block.sizeBytes += alignUp(entry.sizeBytes, kBufferAlignmentBytes);
      if (block.sizeBytes > kMaxBufferBytes)
        return refuse("the inputs are too large for this model: '", port.name(),
                      "' would have shape ", printShape(entry.shape));
    }
    return {};
  };
  RADDLE_TRY(layOut(manifest->inputs(), inputBlock));
  return layOut(manifest->outputs(), outputBlock);
}

std::string Binding::explain(uint32_t size) const {
  std::string origins;
  for (uint32_t index : symbolsOf(*manifest, size)) {
    const Symbol &symbol = manifest->symbols(static_cast<int>(index));
    appendItem(origins, joinText(symbol.name(), " = ", symbolValues[index]),
               "; ");
    // A rank that was given only the symbols has no tensors to quote.
    if (!symbol.has_from_input() ||
        ordered[symbol.from_input().input()].shape.empty())
      continue;
    const TensorView &tensor = ordered[symbol.from_input().input()];
    origins += joinText(", since input '", tensor.name, "' has shape ",
                        printShape(tensor.shape));
  }
  return origins.empty() ? "" : " (" + origins + ")";
}

} // namespace raddle::runtime
