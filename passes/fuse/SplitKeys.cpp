// Shares the keys of paged attention among several tasks.

#include "dialects/graph/Builder.h"
#include "dialects/graph/CacheOps.h"
#include "passes/fuse/Passes.h"

namespace raddle {
#define GEN_PASS_DEF_SPLITKEYSPASS
#include "passes/fuse/Passes.h.inc"

using namespace graph;

/// The tasks to aim for: of each token on a CPU, and in all on a GPU, where
/// that is a few for each multiprocessor.
constexpr int64_t kCpuTasks = 16, kGpuTasks = 512;
/// Each part costs a copy of the result, and a turn in the merge.
constexpr int64_t kMostCpuParts = 4, kMostGpuParts = 32;

static Size countParts(graph::Builder &b, PagedAttentionOp op, bool isForGpu) {
  Size tokens = op.getType().getDim(0);
  Size groups = shapeOf(op.getKeyCache())[kCacheHeadDim];
  int64_t blockKeys = isForGpu ? kGpuBlockKeys : kCpuBlockKeys;
  Size parts = minOf(ceilDiv(b.size(kCpuTasks), groups), kMostCpuParts);
  if (isForGpu) {
    Size keys = shapeOf(op.getPageTable())[1] * kPageSlots;
    parts = minOf(ceilDiv(b.size(kGpuTasks), tokens * groups),
                  minOf(ceilDiv(keys, blockKeys), kMostGpuParts));
  }
  if (std::optional<int64_t> window = op.getWindow())
    parts = minOf(parts, llvm::divideCeilSigned(*window, blockKeys));
  return maxOf(parts, 1);
}

static void split(PagedAttentionOp op, bool isForGpu) {
  graph::Builder b(op.getLoc(), op);
  ArrayRef<Size> shape = shapeOf(op);
  auto type = graph::TensorType::get(
      {shape[0], shape[1], countParts(b, op, isForGpu),
       shape[2] + kPartStatistics},
      elementTypeOf(op).isF64() ? b.getF64Type() : b.getF32Type());
  Value parts = AttentionPartsOp::create(
      b, type, op.getQuery(), op.getKeyCache(), op.getValueCache(),
      op.getPositions(), op.getSequences(), op.getPageTable(), op.getBias(),
      op.getScaleAttr(), op.getWindowAttr(), op.getCapAttr());
  op.replaceAllUsesWith(
      MergePartsOp::create(b, op.getType(), parts, op.getZeroesMaskedRows())
          .getResult());
  op.erase();
}

namespace {
struct SplitKeys : impl::SplitKeysPassBase<SplitKeys> {
  using Base::Base;

  void runOnOperation() override {
    for (PagedAttentionOp op :
         llvm::make_early_inc_range(getOperation().getOps<PagedAttentionOp>()))
      split(op, isForGpu);
  }
};
} // namespace
} // namespace raddle
