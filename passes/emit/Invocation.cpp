// Lists the arguments and the results of a plug-in's operator.

#include "passes/emit/Invocation.h"

#include "passes/emit/ElementType.h"
#include "passes/fuse/CustomCalls.h"

namespace raddle::emit {
namespace {
struct InvocationDescriber {
  void describe(Value tensor, size_t buffer, format::Operand &operand) {
    operand.set_buffer(buffer);
    operand.set_type(storedTypeOf(tensor));
    for (Size extent : graph::shapeOf(tensor))
      operand.add_shape(sizes.indexOf(extent));
  }

  void describeResult(size_t index, format::Operand &operand) {
    describe(run.getWrites()[index], run.getReads().size() + index, operand);
  }

  void describeTensor(ArrayRef<int64_t> places,
                      format::Invocation::Argument &argument) {
    auto read = cast<BlockArgument>(call.getOperand(places.front()));
    if (places.size() == 1)
      return describe(read, read.getArgNumber(), *argument.mutable_tensor());
    describeResult(places.back(), *argument.mutable_tensor());
    argument.set_starts_as(read.getArgNumber());
    changed.insert(places.back());
  }

  void describe(ArrayAttr items, format::Invocation::List &list) {
    for (Attribute item : items) {
      format::Invocation::Argument &argument = *list.add_items();
      if (auto tensor = dyn_cast<DenseI64ArrayAttr>(item))
        describeTensor(tensor.asArrayRef(), argument);
      else if (auto size = dyn_cast<Size>(item))
        argument.set_integer(sizes.indexOf(size));
      else if (auto real = dyn_cast<FloatAttr>(item))
        argument.set_real(real.getValueAsDouble());
      else if (auto text = dyn_cast<StringAttr>(item))
        argument.set_text(text.str());
      else if (auto inner = dyn_cast<ArrayAttr>(item))
        describe(inner, *argument.mutable_list());
    }
  }

  plan::RunOp run;
  graph::CustomOp call;
  SizeTable &sizes;
  /// The results that are the new values of arguments.
  DenseSet<size_t> changed;
};
} // namespace

void describeInvocation(plan::RunOp run, plan::KernelOp kernel,
                        SizeTable &sizes, format::Invocation &invocation) {
  InvocationDescriber describer{run, customCallOf(kernel), sizes};
  describer.describe(describer.call.getArguments(),
                     *invocation.mutable_arguments());
  for (size_t index : llvm::seq(run.getWrites().size()))
    if (!describer.changed.contains(index))
      describer.describeResult(index, *invocation.add_results());
  for (StringRef site : run.getFaultSites().getAsValueRange<StringAttr>())
    invocation.set_site(site.str());
}

} // namespace raddle::emit
