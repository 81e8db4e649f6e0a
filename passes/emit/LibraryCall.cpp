// Describes a CUDA kernel as a call of cuBLASLt or cuDNN.

#include "passes/emit/LibraryCall.h"

#include "passes/emit/ElementType.h"
#include "passes/fuse/LibraryCalls.h"

namespace raddle::emit {

namespace {
struct CallDescriber {
  void operator()(const library::Matmul &form) {
    format::MatmulCall &call = *kernel.mutable_matmul();
    describe(form.lhs, *call.mutable_lhs());
    describe(form.rhs, *call.mutable_rhs());
    describe(form.result, *call.mutable_result());
    if (form.addend.base)
      describe(form.addend, *call.mutable_addend());
    if (form.bias.base)
      describe(form.bias, *call.mutable_bias());
    call.set_activation(
        static_cast<format::MatmulCall::Activation>(form.activation));
  }

  void operator()(const library::Attention &form) {
    format::AttentionCall &call = *kernel.mutable_attention();
    describe(form.query, *call.mutable_query());
    describe(form.key, *call.mutable_key());
    describe(form.value, *call.mutable_value());
    describe(form.result, *call.mutable_result());
    if (form.bias.base)
      describe(form.bias, *call.mutable_bias());
    call.set_scale(form.scale);
    call.set_is_causal(form.isCausal);
  }

  void operator()(const library::Convolution &form) {
    format::ConvolutionCall &call = *kernel.mutable_convolution();
    describe(form.input, *call.mutable_input());
    describe(form.filter, *call.mutable_filter());
    describe(form.result, *call.mutable_result());
    call.mutable_strides()->Assign(form.strides.begin(), form.strides.end());
    call.mutable_dilations()->Assign(form.dilations.begin(),
                                     form.dilations.end());
    call.mutable_pad_low()->Assign(form.padLow.begin(), form.padLow.end());
    call.mutable_pad_high()->Assign(form.padHigh.begin(), form.padHigh.end());
    call.set_groups(1);
  }

  void describe(const library::Strided &view, format::Operand &operand) {
    if (!view.base) {
      isDescribed = false;
      return;
    }
    auto argument = dyn_cast<BlockArgument>(view.base);
    isDescribed &= argument || view.base.getDefiningOp() == anchor;
    operand.set_buffer(argument ? argument.getArgNumber()
                                : anchor->getBlock()->getNumArguments());
    operand.set_type(storedTypeOf(view.base));
    operand.set_offset(sizes.indexOf(view.offset));
    for (auto [extent, stride] : llvm::zip_equal(view.shape, view.strides)) {
      operand.add_shape(sizes.indexOf(extent));
      operand.add_strides(sizes.indexOf(stride));
    }
  }

  Operation *anchor;
  SizeTable &sizes;
  format::Kernel &kernel;
  bool isDescribed = true;
};
} // namespace

void describeLibraryCall(plan::KernelOp op, SizeTable &sizes,
                         format::Kernel &kernel) {
  for (Operation &anchor : *op.getBody()) {
    std::optional<library::Call> call = library::match(&anchor);
    if (!call || !call->unreadable.empty() || op.getYielded().size() != 1 ||
        graph::beforeReshapes(op.getYielded().front()) !=
            call->ops.back()->getResult(0))
      continue;
    CallDescriber describer{&anchor, sizes, kernel};
    std::visit(describer, call->form);
    if (!describer.isDescribed)
      kernel.clear_call();
  }
}

} // namespace raddle::emit
