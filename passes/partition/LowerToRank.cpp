// Rewrites a sharded model as the program that each rank runs.

#include "dialects/dist/Layout.h"
#include "dialects/graph/Builder.h"
#include "dialects/plan/Ops.h"
#include "passes/partition/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace raddle {
#define GEN_PASS_DEF_LOWERTORANKPASS
#include "passes/partition/Passes.h.inc"

namespace {

/// Lowers operations in program order. Each one's operands are local already,
/// and their sharded types are remembered.
class RankLowering {
public:
  explicit RankLowering(dist::MeshAttr mesh)
      : mesh(mesh), b(UnknownLoc::get(mesh.getContext()), mesh.getContext()) {}

  void lower(Operation *op) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    graph::TensorType type = graph::typeOf(op->getResult(0));
    Value local = buildLocal(op, type);
    shardedTypes[local] = type;
    if (local.getDefiningOp() != op) {
      op->getResult(0).replaceAllUsesWith(local);
      op->erase();
    }
  }

private:
  Value buildLocal(Operation *op, graph::TensorType type) {
    using Kind = plan::CollectiveKind;
    return llvm::TypeSwitch<Operation *, Value>(op)
        .Case(
            [&](dist::AllReduceOp op) { return exchange(Kind::AllReduce, op); })
        .Case(
            [&](dist::AllGatherOp op) { return exchange(Kind::AllGather, op); })
        .Case([&](dist::ReduceScatterOp op) {
          return exchange(Kind::ReduceScatter, op);
        })
        .Case([&](dist::KeepShardOp op) {
          return keepShard(op.getInput(), type, op.getAxisAttr());
        })
        .Case([&](dist::MakePartialOp op) {
          Value rank = b.sizeValue(dist::coordinate(mesh, op.getAxis()));
          Value isFirst =
              b.compare(graph::Predicate::Eq, rank, b.splatLike(rank, 0));
          return zeroUnless(isFirst, op.getInput());
        })
        .Case<graph::WeightOp, graph::ConstantOp>(
            [&](Operation *op) { return sliceWhole(op, type); })
        .Case([&](graph::IotaOp op) { return lowerIota(op); })
        .Case([&](graph::GatherOp op) { return lowerGather(op); })
        .Default([&](Operation *op) { return retype(op); });
  }

  Value retype(Operation *op) {
    Value result = op->getResult(0);
    result.setType(dist::localType(mesh, graph::typeOf(result)));
    return result;
  }

  graph::TensorType shardedTypeOf(Value local) const {
    return shardedTypes.lookup_or(local, graph::typeOf(local));
  }

  dist::Shard shardOf(graph::TensorType type, graph::SplitAttr split) const {
    return dist::shardOf(mesh, type, split.getAxis());
  }

  static graph::SplitAttr splitOver(graph::TensorType type, StringAttr axis) {
    for (graph::SplitAttr split : type.getSplits())
      if (split.getAxis() == axis)
        return split;
    return nullptr;
  }

  Value collective(plan::CollectiveKind kind, Value input, Type result,
                   StringAttr axis, bool isMax, IntegerAttr dim = {},
                   Size partExtent = {}) {
    return plan::CollectiveOp::create(b, result, kind, input,
                                      /*counts=*/Value(), axis.getValue(),
                                      isMax,
                                      /*lastOnly=*/false, dim, partExtent);
  }

  Value allReduce(Value term, StringAttr axis, bool isMax) {
    return collective(plan::CollectiveKind::AllReduce, term, term.getType(),
                      axis, isMax);
  }

  /// Collectives deal equal parts, so each rank puts its shard among zeros, and
  /// all are summed.
  Value gatherUnequalShares(Value local, graph::TensorType result,
                            StringAttr axis) {
    graph::TensorType type = shardedTypeOf(local);
    graph::SplitAttr split = splitOver(type, axis);
    dist::Shard shard = shardOf(type, split);
    Size whole = dist::localType(mesh, result).getDim(split.getDim());
    Type element = type.getElementType();
    Type summed = element.isInteger(1) ? b.getI8Type() : element;
    Value padded =
        b.pad(b.cast(local, summed), split.getDim(), shard.start,
              whole - shard.start - shard.extent, b.splat(0.0, summed));
    return b.cast(allReduce(padded, axis, /*isMax=*/false), element);
  }

  template <typename Op> Value exchange(plan::CollectiveKind kind, Op op) {
    StringAttr axis = op.getAxisAttr();
    graph::TensorType input = shardedTypeOf(op.getInput());
    graph::TensorType result = op.getType();
    bool isMax = dist::layoutOf(input, axis).kind == dist::Layout::PartialMax;
    if (kind == plan::CollectiveKind::AllReduce)
      return allReduce(op.getInput(), axis, isMax);

    bool gathers = kind == plan::CollectiveKind::AllGather;
    graph::TensorType parts = gathers ? input : result;
    graph::SplitAttr split = splitOver(parts, axis);
    Size stride = shardOf(parts, split).stride;
    if (!stride)
      return gathers ? gatherUnequalShares(op.getInput(), result, axis)
                     : keepShard(allReduce(op.getInput(), axis, isMax), result,
                                 axis);
    return collective(kind, op.getInput(), dist::localType(mesh, result), axis,
                      isMax, b.getI64IntegerAttr(split.getDim()), stride);
  }

  /// The slice is built even if it changes nothing, so that every sharded value
  /// has a local one of its own.
  Value keepShard(Value whole, graph::TensorType type, StringAttr axis) {
    graph::SplitAttr split = splitOver(type, axis);
    dist::Shard shard = shardOf(type, split);
    Shape shape(graph::shapeOf(whole));
    shape[split.getDim()] = shard.extent;
    return graph::SliceOp::create(
        b, graph::TensorType::get(shape, type.getElementType()), whole,
        split.getDim(), shard.start, /*step=*/1);
  }

  Value sliceWhole(Operation *source, graph::TensorType type) {
    if (type.isReplicated())
      return source->getResult(0);
    Value local = b.clone(*source)->getResult(0);
    local.setType(type.getReplicated());
    for (graph::SplitAttr split : type.getSplits())
      local = keepShard(local, type, split.getAxis());
    return local;
  }

  Value zeroUnless(Value condition, Value tensor) {
    graph::TensorType type = graph::typeOf(tensor);
    return graph::SelectOp::create(b, b.broadcast(condition, type.getShape()),
                                   tensor, b.splatLike(tensor, 0));
  }

  Value lowerIota(graph::IotaOp iota) {
    graph::TensorType type = iota.getType();
    if (type.isReplicated())
      return iota;
    Size start = b.size(0);
    for (graph::SplitAttr split : type.getSplits())
      start = start + shardOf(type, split).start;
    return b.add(b.iota(dist::localType(mesh, type).getDim(0)),
                 b.sizeValue(start));
  }

  /// Where an indexed dimension is split, a rank gives zero for the indices
  /// that it lacks, unless the indices just count the rows that it holds.
  Value lowerGather(graph::GatherOp gather) {
    using graph::BinaryKind, graph::Predicate;
    graph::TensorType source = shardedTypeOf(gather.getSource());
    SmallVector<Value> indices = gather.getIndices();
    int64_t firstDim = gather.getDim();
    Value isHeld;
    for (graph::SplitAttr split : source.getSplits()) {
      int64_t position = split.getDim() - firstDim;
      if (position < 0 || position >= std::ssize(indices))
        continue;
      dist::Layout rows = dist::layoutOf(gather.getType(), split.getAxis());
      if (rows.isSplit()) {
        indices[position] =
            b.iota(graph::shapeOf(indices[position]), rows.dim - firstDim);
        continue;
      }
      dist::Shard shard = shardOf(source, split);
      // Looking an index up in 0, 1, 2, ... wraps and checks it as the whole
      // gather would, so a bad one is reported in the model's own terms.
      Value global = b.gather(b.iota(source.getDim(split.getDim())),
                              indices[position], 0, gather.getWraps());
      Value index = b.sub(global, b.sizeValue(shard.start));
      Value isInShard =
          b.binary(BinaryKind::And,
                   b.compare(Predicate::Ge, index, b.splatLike(index, 0)),
                   b.compare(Predicate::Lt, index, b.sizeValue(shard.extent)));
      indices[position] = zeroUnless(isInShard, index);
      isHeld =
          isHeld ? b.binary(BinaryKind::And, isHeld, isInShard) : isInShard;
    }
    if (!isHeld) {
      gather.getIndicesMutable().assign(indices);
      return retype(gather);
    }

    Value found =
        b.gather(gather.getSource(), indices, firstDim, gather.getWraps());
    Shape shape(graph::typeOf(found).getRank(), b.size(1));
    llvm::copy(graph::shapeOf(isHeld), shape.begin() + firstDim);
    return zeroUnless(b.reshape(isHeld, shape), found);
  }

  dist::MeshAttr mesh;
  graph::Builder b;
  DenseMap<Value, graph::TensorType> shardedTypes;
};

struct LowerToRank : impl::LowerToRankPassBase<LowerToRank> {
  void runOnOperation() override {
    dist::MeshAttr mesh = dist::getMesh(getOperation());
    if (!mesh)
      return markAllAnalysesPreserved();
    RankLowering lowering(mesh);
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      for (Operation &op : llvm::make_early_inc_range(function.getOps()))
        if (dist::LayoutRules::appliesTo(&op) && failed(lower(&op, lowering)))
          return signalPassFailure();
      if (!function.isExternal())
        function.setFunctionType(FunctionType::get(
            &getContext(), function.getArgumentTypes(),
            function.front().getTerminator()->getOperandTypes()));
    }
  }

  static LogicalResult lower(Operation *op, RankLowering &lowering) {
    if (isa<dist::ReshardOp>(op))
      return op->emitOpError("has no collective yet; run "
                             "--raddle-insert-collectives first");
    try {
      lowering.lower(op);
      return success();
    } catch (const graph::BuildError &error) {
      return op->emitOpError("cannot be lowered to one rank: ") << error.what();
    }
  }
};

} // namespace
} // namespace raddle
