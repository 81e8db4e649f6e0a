// Reads what a segment of a laid-out function costs, for the simulator.

#include "passes/search/BlockProfile.h"

#include "dialects/graph/Generation.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/Training.h"
#include "passes/quantize/Marks.h"
#include "passes/search/Amounts.h"

namespace raddle {

using graph::Signature;
using simulate::Amount;

MarkedModel::MarkedModel(func::FuncOp function, ModuleOp module)
    : module(module), roles(function), segments(listSegments(function, roles)) {
  DenseSet<StringAttr> trained;
  for (const graph::StateTensor &tensor : graph::getStateTensors(module))
    if (tensor.trains)
      trained.insert(tensor.names.front());
  for (Operation &op : function.getOps()) {
    auto weight = dyn_cast<graph::WeightOp>(op);
    bool isReached = weight ? trained.contains(weight.getNameAttr())
                            : llvm::any_of(op.getOperands(), [&](Value value) {
                                return active.contains(value);
                              });
    for (Value result : op.getResults())
      if (isReached && isa<FloatType>(graph::elementTypeOf(result)))
        active.insert(result);
  }
}

MarkedModel::WeightUses MarkedModel::weightsOf(const Segment &segment) const {
  WeightUses uses;
  SetVector<Operation *> seen;
  auto visit = [&](Value value) {
    if (roles.of(value) != Role::Computed && value.getDefiningOp())
      seen.insert(value.getDefiningOp());
  };
  for (Operation *op : segment.ops)
    for (Value operand : op->getOperands()) {
      size_t next = seen.size();
      for (visit(operand); next < seen.size(); ++next) {
        if (isa<graph::WeightOp, graph::ConstantOp>(seen[next]))
          uses.insert({seen[next], operand});
        llvm::for_each(seen[next]->getOperands(), visit);
      }
    }
  return uses;
}

int64_t MarkedModel::countExperts(Value use) const {
  for (Operation *user : use.getUsers())
    if (auto product = dyn_cast<graph::RoutedMatmulOp>(user);
        product && product.getRhs() == use)
      return graph::evaluateExample(graph::shapeOf(use).front(), module);
  return 0;
}

static simulate::SplitDim dealExperts(int64_t count) {
  return {double(count), {{simulate::kExpert, 1}}};
}

simulate::SharedWeight MarkedModel::measureWeight(Operation *weight,
                                                  Value use) const {
  Amounts amounts(module);
  Value whole = weight->getResult(0);
  // The plan stores a matrix in the type and the shards in which it is used.
  graph::TensorType stored =
      graph::typeOf(roles.of(use) == Role::Stored ? use : whole);
  std::vector<simulate::SplitDim> splits;
  for (int64_t dim : llvm::seq(stored.getRank()))
    if (auto split = amounts.splitOf(stored, dim))
      splits.push_back(*split);
  if (int64_t experts = countExperts(use))
    splits.push_back(dealExperts(experts));
  Amount elements(amounts.evaluate(graph::typeOf(whole).getNumElements()),
                  splits);
  if (active.contains(whole))
    return {.trainedElements = elements};
  if (int64_t bits = quantize::bitsOf(weight))
    return {.frozenBytes = elements * quantize::bytesPerElement(bits)};
  return {.frozenBytes = elements * double(stored.getElementBytes())};
}

static std::optional<simulate::Collective> collectiveOf(Operation *op) {
  auto reshard = dyn_cast_or_null<dist::ReshardOp>(op);
  if (!reshard || reshard.getAxis() == dist::kMicrobatchAxis)
    return std::nullopt;
  StringAttr axis = reshard.getAxisAttr();
  return collectiveBetween(dist::layoutOf(reshard.getInput().getType(), axis),
                           dist::layoutOf(reshard.getType(), axis));
}

/// Whether `op` only changes the indices by which its operand is read.
static bool isView(Operation *op) {
  return op && (op->hasTrait<graph::View>() ||
                (isa<dist::ReshardOp>(op) && !collectiveOf(op)));
}

static Value behindViews(Value tensor) {
  while (isView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

/// What `tensor` is a view or a cast of.
static Operation *sourceOf(Value tensor) {
  Operation *op = behindViews(tensor).getDefiningOp();
  return isa_and_present<graph::CastOp>(op) ? sourceOf(op->getOperand(0)) : op;
}

/// Whether the mask follows from an ordering of two sets of positions.
static bool isCausal(graph::AttentionOp attention, const Roles &roles) {
  SetVector<Value> seen;
  seen.insert(attention.getBias());
  for (size_t next = 0; next < seen.size(); ++next) {
    Operation *op = seen[next].getDefiningOp();
    if (!op || roles.of(op) == Role::Stored || isContraction(op))
      continue;
    if (auto compare = dyn_cast<graph::CompareOp>(op)) {
      auto isPositions = [](Value operand) {
        return behindViews(operand).getDefiningOp<graph::IotaOp>();
      };
      if (compare.getPredicate() != graph::Predicate::Eq &&
          compare.getPredicate() != graph::Predicate::Ne &&
          llvm::all_of(op->getOperands(), isPositions))
        return true;
    }
    seen.insert_range(op->getOperands());
  }
  return false;
}

namespace {

class BlockProfiler {
public:
  BlockProfiler(const MarkedModel &model, size_t index)
      : model(model), segment(model.segments[index]), amounts(model.module),
        members(llvm::from_range, segment.ops) {
    block.isLayer = segment.isLayer;
    block.inputBytes = bytesCrossing(segment.mark, index);
    if (index + 1 < model.segments.size())
      block.outputBytes =
          bytesCrossing(model.segments[index + 1].mark, index + 1);
  }

  simulate::Block profile() && {
    findWorkAtExperts();
    for (Operation *op : segment.ops) {
      if (isView(op))
        continue;
      if (auto attention = dyn_cast<graph::AttentionOp>(op))
        addAttention(attention);
      else if (auto cached = dyn_cast<graph::CachedAttentionOp>(op))
        addCachedAttention(cached);
      else if (isContraction(op))
        addProduct(op);
      else if (collectiveOf(op))
        addExchange(cast<dist::ReshardOp>(op));
      else
        addSweep(op);
      if (auto product = dyn_cast<graph::RoutedMatmulOp>(op))
        addRouting(product);
      addFootprint(op);
      if (model.active.contains(op->getResult(0)))
        keepForBackward(op);
    }
    for (Value tensor : kept)
      block.keptBytes += bytesOf(tensor);
    for (Value tensor : selectivelyKept)
      block.selectivelyKeptBytes += bytesOf(tensor);
    return std::move(block);
  }

private:
  /// Each rank along `ep` has room for the rows of all of them.
  Amount bytesAtExperts(Value tensor) {
    auto axis = StringAttr::get(tensor.getContext(), dist::kExpertAxis);
    return amounts.bytes(dist::withLayout(tensor.getType(), axis, {}));
  }

  Amount bytesOf(Value tensor) {
    return atExperts.contains(tensor) ? bytesAtExperts(tensor)
                                      : amounts.bytes(tensor.getType());
  }

  /// Finds what lies between products whose rows name the same experts.
  void findWorkAtExperts() {
    DenseMap<Value, Value> expertsBefore;
    for (Operation *op : segment.ops) {
      Value &experts = expertsBefore[op->getResult(0)];
      if (auto product = dyn_cast<graph::RoutedMatmulOp>(op))
        experts = product.getExperts();
      for (Value operand : op->getOperands())
        experts = experts ? experts : expertsBefore.lookup(operand);
    }
    for (Operation *op : llvm::reverse(segment.ops)) {
      auto product = dyn_cast<graph::RoutedMatmulOp>(op);
      if (!product && !atExperts.contains(op->getResult(0)))
        continue;
      Value experts = expertsBefore.lookup(op->getResult(0));
      for (Value operand : op->getOperands())
        if (expertsBefore.lookup(operand) == experts)
          atExperts.insert(operand);
    }
  }

  /// Rows go to their experts before a block's first products, and come back
  /// after its last. Each way they are copied into an order, and exchanged.
  void addRouting(graph::RoutedMatmulOp op) {
    block.products.back().experts =
        Amount(double(model.countExperts(op.getRhs())),
               {dealExperts(model.countExperts(op.getRhs()))});
    for (Value rows : {Value(op.getLhs()), Value(op)}) {
      if (atExperts.contains(rows) || !routed.insert(rows).second)
        continue;
      Amount bytes = bytesAtExperts(rows);
      block.exchanges.push_back(
          {simulate::Collective::AllToAll, simulate::kExpert, bytes});
      for (simulate::Sweeps *sweeps : {&block.compiled, &block.eager}) {
        sweeps->bytes += bytes * 2;
        ++sweeps->kernels;
      }
      block.footprints.push_back(bytes * 2);
      if (rows == op.getLhs() && model.active.contains(op))
        block.keptBytes += bytes;
    }
  }

  SmallVector<Value, 3> computedOperands(Operation *op) const {
    return llvm::filter_to_vector<3>(op->getOperands(), [&](Value operand) {
      return model.roles.of(operand) == Role::Computed;
    });
  }

  /// A broadcast is read once, and a slice only in part.
  Amount bytesRead(Value operand) {
    Value source = behindViews(operand);
    auto elementsOf = [&](Value tensor) {
      return amounts.evaluate(graph::typeOf(tensor).getNumElements());
    };
    return bytesOf(elementsOf(source) < elementsOf(operand) ? source : operand);
  }

  /// What the first `segments` make, and something after `mark` uses.
  Amount bytesCrossing(Operation *mark, size_t segments) {
    Amount bytes;
    auto isLater = [&](Operation *user) { return mark->isBeforeInBlock(user); };
    for (const Segment &earlier : ArrayRef(model.segments).take_front(segments))
      for (Operation *op : earlier.ops)
        if (llvm::any_of(op->getUsers(), isLater))
          bytes += bytesOf(op->getResult(0));
    return bytes;
  }

  void addProduct(Operation *op) {
    Signature signature = dist::LayoutRules(op).getSignature();
    auto has = [](const Signature::Dims &dims, unsigned factor) {
      return llvm::any_of(
          dims, [&](auto &dim) { return llvm::is_contained(dim, factor); });
    };
    auto splitOf = [&](unsigned factor) -> std::optional<simulate::SplitDim> {
      for (auto [dims, type] :
           llvm::zip(signature.operands, op->getOperandTypes()))
        for (auto [index, dim] : llvm::enumerate(dims))
          if (!dim.empty() && dim[0] == factor)
            if (auto split = amounts.splitOf(type, int64_t(index)))
              return split;
      return std::nullopt;
    };

    struct Extent {
      double whole = 1;
      std::vector<simulate::SplitDim> splits;
      Amount amount() const { return {whole, splits}; }
    } batch, rows, columns, depth;
    for (auto [factor, info] : llvm::enumerate(signature.factors)) {
      if (!info.isCounted)
        continue;
      Extent &extent = !has(signature.result, factor)        ? depth
                       : !has(signature.operands[1], factor) ? rows
                       : has(signature.operands[0], factor)  ? batch
                                                             : columns;
      extent.whole *= amounts.evaluate(info.extent);
      if (auto split = splitOf(factor))
        extent.splits.push_back(*split);
    }
    Value lhs = op->getOperand(0), rhs = op->getOperand(1);
    block.products.push_back(
        {batch.amount(), rows.amount(), columns.amount(), depth.amount(),
         double(graph::typeOf(rhs).getElementBytes()),
         computedOperands(op).size() < 2, model.active.contains(lhs),
         model.active.contains(rhs)});
    if (int64_t bits = quantize::bitsOf(sourceOf(rhs)))
      block.products.back().quantizedBytes = quantize::bytesPerElement(bits);
  }

  void addAttention(graph::AttentionOp op) {
    graph::TensorType query = graph::typeOf(op.getQuery());
    Amount bytes;
    for (Value tensor : {Value(op.getQuery()), Value(op.getKey()),
                         Value(op.getValue()), Value(op)})
      bytes += bytesOf(tensor);
    block.attentions.push_back(
        {amounts.extents(query, {0, 2}), amounts.extents(query, {1}),
         amounts.extents(op.getKey().getType(), {1}),
         amounts.evaluate(query.getDim(3)), double(query.getElementBytes()),
         bytes, isCausal(op, model.roles)});
  }

  /// In decoding, each token has a sequence of its own to read.
  void addCachedAttention(graph::CachedAttentionOp op) {
    graph::TensorType query = graph::typeOf(op.getQuery());
    auto positionsWithin = [&](int64_t window) {
      double all = amounts.evaluate(graph::shapeOf(op.getBias()).back());
      return window == 0 ? all : std::min(all, double(window));
    };
    double keys = positionsWithin(op.getWindow().value_or(0));
    // The layers share their pages, so each keeps the widest window.
    double held = positionsWithin(graph::getGeneration(model.module)
                                      .value_or(graph::Generation())
                                      .window);
    Amount bytes = bytesOf(op.getQuery());
    bytes += bytesOf(op);
    for (Value cached : {op.getKey(), op.getValue()}) {
      bytes += bytesOf(cached) * keys;
      block.cacheBytes += bytesOf(cached) * held;
    }
    block.attentions.push_back({amounts.extents(query, {0, 1}), Amount(1),
                                Amount(keys), amounts.evaluate(query.getDim(2)),
                                double(query.getElementBytes()), bytes});
  }

  void addExchange(dist::ReshardOp op) {
    block.exchanges.push_back(
        {*collectiveOf(op), axisNamed(op.getAxis()),
         amounts.bytes(dist::withLayout(op.getType(), op.getAxisAttr(), {}))});
  }

  bool isSweep(Operation *op) const {
    return members.contains(op) && !isContraction(op) && !collectiveOf(op);
  }

  /// The operations that read `tensor`, through any views.
  static void listReaders(Value tensor, SetVector<Operation *> &readers) {
    for (Operation *user : tensor.getUsers())
      if (isView(user))
        listReaders(user->getResult(0), readers);
      else
        readers.insert(user);
  }

  /// Whether `tensor` goes through memory in spite of fusion.
  bool isStored(Value tensor) const {
    SetVector<Operation *> readers;
    listReaders(tensor, readers);
    Operation *op = tensor.getDefiningOp();
    return !isSweep(op) ||
           !llvm::all_of(readers, [&](Operation *r) { return isSweep(r); }) ||
           (readers.size() > 1 && !isa<graph::CastOp>(op));
  }

  void addSweep(Operation *op) {
    Value result = op->getResult(0);
    SmallVector<Value, 3> operands = computedOperands(op);
    // A look-up reads no more than it gives.
    bool isLookup = isa<graph::GatherOp>(op);
    Amount bytes = bytesOf(result) * (isLookup ? 2 : 1);
    for (Value operand : isLookup ? ArrayRef<Value>() : ArrayRef(operands)) {
      bytes += bytesRead(operand);
      if (isStored(behindViews(operand)))
        block.compiled.bytes += bytesRead(operand);
    }
    if (isStored(result)) {
      block.compiled.bytes += bytesOf(result);
      ++block.compiled.kernels;
    }
    // Even an interpreter applies a bias or a gain within the kernel before.
    if (!isa<graph::BinaryOp>(op) || operands.size() > 1 ||
        op->getOperand(0) == op->getOperand(1)) {
      block.eager.bytes += bytes;
      ++block.eager.kernels;
    }
    Value points = isa<graph::ReduceOp>(op) ? op->getOperand(0) : result;
    block.sweepFlops +=
        amounts.elements(points.getType()) *
        double(dist::LayoutRules(op).getSignature().flopsPerPoint);
  }

  void addFootprint(Operation *op) {
    Amount &bytes = block.footprints.emplace_back();
    if (isStored(op->getResult(0)))
      bytes += bytesOf(op->getResult(0));
    for (Value operand : computedOperands(op))
      if (isStored(behindViews(operand)))
        bytes += bytesRead(operand);
  }

  /// Whether the gradients of `op` depend on the value of an operand.
  bool backwardReads(Operation *op, unsigned operand) const {
    if (isa<graph::CastOp, graph::RotaryOp, dist::ReshardOp>(op))
      return false;
    Signature signature = dist::LayoutRules(op).getSignature();
    return llvm::none_of(signature.linearIn, [&](ArrayRef<unsigned> linear) {
      return llvm::is_contained(linear, operand) &&
             llvm::all_of(op->getOpOperands(), [&](OpOperand &other) {
               return llvm::is_contained(linear, other.getOperandNumber()) ||
                      !model.active.contains(other.get());
             });
    });
  }

  void keepForBackward(Operation *op) {
    block.hasBackward = true;
    auto need = [&](Value tensor) {
      keep(tensor, /*mustBeStored=*/isContraction(op));
      keepSelectively(tensor);
    };
    for (OpOperand &operand : op->getOpOperands())
      if (model.roles.of(operand.get()) == Role::Computed &&
          backwardReads(op, operand.getOperandNumber()))
        need(operand.get());
    if (isa<graph::AttentionOp>(op))
      need(op->getResult(0));
  }

  /// The backward pass gathers again what was gathered, and a fused kernel
  /// computes again a cheap function of one tensor.
  void keep(Value tensor, bool mustBeStored) {
    tensor = behindViews(tensor);
    Operation *op = tensor.getDefiningOp();
    if (members.contains(op)) {
      if (collectiveOf(op) == simulate::Collective::AllGather)
        return keep(op->getOperand(0), /*mustBeStored=*/true);
      SmallVector<Value, 3> sources = computedOperands(op);
      // Statistics of rows, which are broadcast, are too small to count.
      llvm::erase_if(sources, [](Value source) {
        return source.getDefiningOp<graph::BroadcastOp>();
      });
      if (!mustBeStored && sources.size() == 1 &&
          (op->hasTrait<graph::Pointwise>() || isa<graph::NormOp>(op)))
        return keep(sources[0], /*mustBeStored=*/false);
    }
    kept.insert(tensor);
  }

  /// What comes into the segment is counted apart.
  void keepSelectively(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!members.contains(op) || !visited.insert(op).second)
      return;
    std::optional<simulate::Collective> collective = collectiveOf(op);
    if (isContraction(op) ||
        (collective && collective != simulate::Collective::AllGather))
      selectivelyKept.insert(tensor);
    else
      for (Value operand : op->getOperands())
        keepSelectively(operand);
  }

  const MarkedModel &model;
  const Segment &segment;
  Amounts amounts;
  DenseSet<Operation *> members, visited;
  DenseSet<Value> atExperts, routed;
  SetVector<Value> kept, selectivelyKept;
  simulate::Block block;
};

} // namespace

simulate::Block profileBlock(const MarkedModel &model, size_t segment) {
  return BlockProfiler(model, segment).profile();
}

} // namespace raddle
