// Sends each call to its library, and remembers the answers.

#include "ops/cuda/Libraries.h"

#include "ops/cuda/Cudnn.h"
#include "ops/cuda/Matmul.h"

#include <algorithm>
#include <list>

namespace raddle::ops {
namespace {

class CachingLibraries : public Libraries {
public:
  CachingLibraries(FunctionFinder find, int computeCapability)
      : find(std::move(find)), computeCapability(computeCapability) {}

  Result<std::shared_ptr<Prepared>> prepare(const LibraryCall &call) override;

private:
  struct Entry {
    std::vector<View> operands;
    /// The kernel's bytes, which hold the call's other settings.
    std::string kernel;
    std::shared_ptr<Prepared> prepared;
  };
  static constexpr size_t kMaxEntries = 1024;

  Status openLibraryFor(const format::Kernel &kernel);
  Choice choose(const format::Kernel &kernel, std::span<const View> operands);

  FunctionFinder find;
  int computeCapability;
  std::shared_ptr<CublasLt> cublasLt;
  std::shared_ptr<Cudnn> cudnn;
  /// Latest first, so the next layer's search is short.
  std::list<Entry> cache;
};

} // namespace

/// Views the operands that the call has, in the order of its fields.
static std::vector<View> viewOperands(const LibraryCall &call) {
  std::vector<View> views;
  auto add = [&](uint32_t maxAlignmentBytes, const auto &...operands) {
    for (const format::Operand *operand : {&operands...})
      if (operand->shape_size() != 0)
        views.emplace_back(*operand, call, maxAlignmentBytes);
  };
  if (call.kernel.has_matmul()) {
    const format::MatmulCall &matmul = call.kernel.matmul();
    add(kMatmulAlignmentBytes, matmul.lhs(), matmul.rhs(), matmul.result(),
        matmul.addend(), matmul.bias());
  } else if (call.kernel.has_attention()) {
    const format::AttentionCall &attention = call.kernel.attention();
    add(kCudnnAlignmentBytes, attention.query(), attention.key(),
        attention.value(), attention.result(), attention.bias());
  } else if (call.kernel.has_convolution()) {
    const format::ConvolutionCall &convolution = call.kernel.convolution();
    add(kCudnnAlignmentBytes, convolution.input(), convolution.filter(),
        convolution.result());
  }
  return views;
}

static bool suitsLibraries(const View &view) {
  return (view.type == format::F32 || view.type == format::BF16 ||
          view.type == format::F16) &&
         std::ranges::min(view.shape) > 0 &&
         std::ranges::min(view.strides) >= 0;
}

Result<std::shared_ptr<Libraries::Prepared>>
CachingLibraries::prepare(const LibraryCall &call) {
  Entry entry = {viewOperands(call), call.kernel.SerializeAsString()};
  if (entry.operands.empty() ||
      !std::ranges::all_of(entry.operands, suitsLibraries))
    return nullptr;
  // Asking cuDNN would load it, only for it to refuse.
  if (call.kernel.has_attention() && entry.operands[0].type == format::F32)
    return nullptr;

  auto found = std::ranges::find_if(cache, [&](const Entry &other) {
    return other.kernel == entry.kernel && other.operands == entry.operands;
  });
  if (found != cache.end()) {
    cache.splice(cache.begin(), cache, found);
    return found->prepared;
  }

  RADDLE_TRY(openLibraryFor(call.kernel));
  if (Choice choice = choose(call.kernel, entry.operands); choice.ok())
    entry.prepared = *choice;
  else if (choice.error().code() != Code::Unsupported)
    return choice.error().within("kernel '", call.kernel.name(), "'");
  if (cache.size() == kMaxEntries)
    cache.pop_back();
  return cache.emplace_front(std::move(entry)).prepared;
}

Status CachingLibraries::openLibraryFor(const format::Kernel &kernel) {
  if (kernel.has_matmul() && !cublasLt) {
    RADDLE_ASSIGN(cublasLt, openCublasLt(find));
  } else if (!kernel.has_matmul() && !cudnn) {
    RADDLE_ASSIGN(cudnn, openCudnn(find));
  }
  return {};
}

Choice CachingLibraries::choose(const format::Kernel &kernel,
                                std::span<const View> operands) {
  if (kernel.has_matmul())
    return prepareMatmul(cublasLt, kernel.matmul(), operands);
  if (kernel.has_attention())
    return prepareAttention(cudnn, kernel.attention(), operands,
                            computeCapability);
  return prepareConvolution(cudnn, kernel.convolution(), operands);
}

std::unique_ptr<Libraries> Libraries::create(FunctionFinder find,
                                             int computeCapability) {
  return std::make_unique<CachingLibraries>(std::move(find), computeCapability);
}

} // namespace raddle::ops
