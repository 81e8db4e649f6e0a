// Describes a step to a plug-in, and serves it while it runs.

#include "runtime/exec/Plugins.h"

#include <list>

namespace raddle::runtime {

using namespace format;

Status Plugins::load(const PlanFile &plan) {
  manifest = &plan.manifest();
  isEmulated = manifest->cuda_code().has_emulated();
  bool usesGpu = manifest->has_cuda_code() && !isEmulated;
  std::vector<std::span<const raddle_operator>> tables;
  for (const Plugin &plugin : manifest->plugins()) {
    auto library = SharedLibrary::load(plan.blob(plugin.blob()));
    if (!library.ok())
      return library.error().within("the plug-in ", plugin.name());
    auto *describe = reinterpret_cast<decltype(&raddle_describe_plugin)>(
        (*library)->find("raddle_describe_plugin"));
    const raddle_plugin *table = describe ? describe() : nullptr;
    if (!table || table->version != RADDLE_PLUGIN_VERSION)
      return Error(Code::Unsupported, "the plug-in ", plugin.name(),
                   " is for another version of Raddle; build it again");
    tables.emplace_back(table->operators, table->operator_count);
    libraries.push_back(*std::move(library));
  }
  for (const CustomOperator &wanted : manifest->operators()) {
    std::span<const raddle_operator> table = tables[wanted.plugin()];
    auto found =
        std::ranges::find(table, wanted.name(), &raddle_operator::name);
    if (found == table.end() || !(usesGpu ? found->cuda : found->cpu).run)
      return Error(Code::Unsupported, "the plan's plug-in has no ",
                   usesGpu ? "CUDA" : "CPU", " function for ", wanted.name());
    functions.push_back(usesGpu ? found->cuda : found->cpu);
  }
  return {};
}

namespace {
/// A `raddle_call`, with what its pointers and its functions refer to.
class PluginCall : public raddle_call {
public:
  PluginCall(std::span<const DeviceBytes> buffers, const Binding &binding,
             Device &host, size_t firstSegment, bool isEmulated)
      : raddle_call(), buffers(buffers), binding(binding), host(host),
        nextSegment(firstSegment), isEmulated(isEmulated) {
    offerServices();
  }

  Status run(const Invocation &invocation, raddle_function function) {
    RADDLE_ASSIGN(raddle_argument all, describe(invocation.arguments()));
    arguments = all.items;
    argument_count = all.item_count;
    std::vector<raddle_view> views;
    for (const Operand &result : invocation.results()) {
      RADDLE_ASSIGN(views.emplace_back(), viewOf(result));
    }
    results = views.data();
    result_count = views.size();
    Device::Site site = isEmulated ? Device::Site() : host.site();
    device = site.ordinal;
    stream = site.stream;
    RADDLE_TRY(catchUp());
    function.run(this, function.context);
    return status;
  }

private:
  static PluginCall &self(const raddle_call *call) {
    return *static_cast<PluginCall *>(const_cast<raddle_call *>(call));
  }

  /// Puts what the device was given so far before what the operator does next.
  Status catchUp() { return isEmulated ? host.await() : host.submit(); }

  raddle_status note(Status outcome) {
    if (outcome.ok())
      outcome = catchUp();
    if (status.ok())
      status = outcome;
    return outcome.ok() ? RADDLE_OK : RADDLE_INTERNAL_ERROR;
  }

  void offerServices() {
    allocate = [](const raddle_call *call, size_t sizeBytes) -> void * {
      PluginCall &own = self(call);
      Result<std::byte *> memory =
          own.host.reserveSegment(own.nextSegment++, sizeBytes);
      if (memory.ok())
        return *memory;
      own.note(memory.error());
      return nullptr;
    };
    copy = [](const raddle_call *call, void *target, const void *source,
              size_t sizeBytes) {
      return self(call).note(
          self(call).host.copy({static_cast<std::byte *>(target), sizeBytes},
                               static_cast<const std::byte *>(source)));
    };
    fill = [](const raddle_call *call, void *target, const void *element,
              size_t elementBytes, size_t count) {
      return self(call).note(self(call).host.fill(
          static_cast<std::byte *>(target),
          {static_cast<const std::byte *>(element), elementBytes}, count));
    };
    share = [](const raddle_call *call, int64_t count,
               void (*body)(void *, int64_t, int64_t), void *context) {
      self(call).host.share(count, std::bind_front(body, context));
    };
    fail = [](const raddle_call *call, const char *message) {
      self(call).note(Error(Code::InvalidArgument, message));
    };
  }

  Result<raddle_view> viewOf(const Operand &operand) {
    Shape &shape = shapes.emplace_back();
    for (uint32_t size : operand.shape())
      shape.push_back(binding.size(size));
    DeviceBytes bytes = buffers[operand.buffer()];
    if (denseSizeBytes(operand.type(), shape) != std::ssize(bytes))
      return Error(Code::Corrupt, "a tensor does not fit its buffer");
    return raddle_view{operand.type(), shape.size(), shape.data(),
                       bytes.data()};
  }

  Result<raddle_argument> describe(const Invocation::Argument &argument) {
    using Argument = Invocation::Argument;
    raddle_argument described = {};
    switch (argument.value_case()) {
    case Argument::kTensor: {
      described.kind = RADDLE_ARGUMENT_TENSOR;
      RADDLE_ASSIGN(described.tensor, viewOf(argument.tensor()));
      if (!argument.has_starts_as())
        break;
      DeviceBytes target = buffers[argument.tensor().buffer()];
      if (target.size() != buffers[argument.starts_as()].size())
        return Error(Code::Corrupt, "a tensor does not fit its buffer");
      RADDLE_TRY(host.copy(target, buffers[argument.starts_as()].data()));
      break;
    }
    case Argument::kInteger:
      described.kind = RADDLE_ARGUMENT_INTEGER;
      described.integer = binding.size(argument.integer());
      break;
    case Argument::kReal:
      described.kind = RADDLE_ARGUMENT_REAL;
      described.real = argument.real();
      break;
    case Argument::kText:
      described.kind = RADDLE_ARGUMENT_TEXT;
      described.text = argument.text().c_str();
      break;
    case Argument::kList:
      return describe(argument.list());
    case Argument::VALUE_NOT_SET:
      break;
    }
    return described;
  }

  Result<raddle_argument> describe(const Invocation::List &list) {
    std::vector<raddle_argument> &items = lists.emplace_back();
    for (const Invocation::Argument &item : list.items()) {
      RADDLE_ASSIGN(raddle_argument described, describe(item));
      items.push_back(described);
    }
    return raddle_argument{.kind = RADDLE_ARGUMENT_LIST,
                           .items = items.data(),
                           .item_count = items.size()};
  }

  std::span<const DeviceBytes> buffers;
  const Binding &binding;
  Device &host;
  size_t nextSegment;
  bool isEmulated;
  std::list<Shape> shapes;
  std::list<std::vector<raddle_argument>> lists;
  Status status;
};
} // namespace

Status Plugins::invoke(const Invocation &invocation,
                       std::span<const DeviceBytes> buffers,
                       const Binding &binding, Device &device,
                       size_t firstSegment) const {
  Status status = PluginCall(buffers, binding, device, firstSegment, isEmulated)
                      .run(invocation, functions[invocation.operator_()]);
  if (status.ok())
    return status;
  return Error(
      status.error().code(),
      manifest->operators(static_cast<int>(invocation.operator_())).name(),
      ": ", status.error().message(),
      invocation.site().empty() ? "" : "\n  in ", invocation.site());
}

} // namespace raddle::runtime
