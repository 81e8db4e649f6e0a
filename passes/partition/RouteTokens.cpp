// Brings each row to its expert, once for a whole block of products.

#include "dialects/dist/Mesh.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/Rows.h"
#include "dialects/plan/Ops.h"
#include "passes/DeadOps.h"
#include "passes/partition/Passes.h"
#include "passes/partition/TokenRoute.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace raddle {
#define GEN_PASS_DEF_ROUTETOKENSPASS
#include "passes/partition/Passes.h.inc"

using namespace graph;

namespace {
/// The products whose rows name the same experts, and the work between them.
class ExpertBlock {
public:
  ExpertBlock(graph::Builder &b, RoutedMatmulOp first)
      : b(b), experts(first.getExperts()), rank(shapeOf(experts).size()),
        route(b, experts, shapeOf(first.getRhs()).front(),
              dist::getMesh(first)) {}

  /// What replaces the result of `op`. If only later products need it, it dies.
  Value lower(RoutedMatmulOp op) {
    Value product = GroupedMatmulOp::create(
        b, atExperts(op.getLhs()), route.ownExperts(op.getRhs()), route.ends());
    Value result = b.reshape(route.bringBack(product), shapeOf(op));
    arrived[result] = product;
    products.insert(result);
    return result;
  }

private:
  /// Whether computing `tensor` at the experts saves a journey.
  bool isBetterComputed(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    // An integer division would find zeros in the unused rows.
    if (!rowOperands(op, rank) || (isa<BinaryOp>(op) && mayFault(op)))
      return false;
    auto isProduct = [&](Value v) { return products.contains(v); };
    auto isAtHand = [&](Value v) { return v == experts || isProduct(v); };
    llvm::SetVector<Value> sources =
        rowSources(tensor, rank, [&](Operation *step) {
          return !isAtHand(step->getResult(0));
        });
    if (sources.empty())
      return false;
    return isa<BroadcastOp>(op) || llvm::any_of(sources, isProduct) ||
           llvm::all_of(sources, [&](Value v) {
             return isAtHand(v) || rowOperands(v.getDefiningOp(), rank);
           });
  }

  Value atExperts(Value tensor) {
    if (!arrived.contains(tensor)) {
      Value result = tensor == experts ? route.experts()
                     : isBetterComputed(tensor)
                         ? compute(tensor.getDefiningOp())
                         : send(tensor);
      arrived[tensor] = result;
    }
    return arrived.at(tensor);
  }

  Value send(Value tensor) {
    Size count = typeOf(experts).getNumElements();
    return route.send(b.reshape(tensor, shapeWithRows(tensor, rank, count)));
  }

  /// Unused rows hold anything. They must not be looked up, nor add to the
  /// gradient of an operand that all rows share.
  Value compute(Operation *op) {
    bool sharesOperand = rowOperands(op, rank)->size() < op->getNumOperands();
    auto guard = [&](Value tensor) {
      return sharesOperand ? route.zeroUnusedRows(tensor) : tensor;
    };
    return guard(rebuildOnRows(b, op, rank, route.capacity(),
                               [&](Value v) { return guard(atExperts(v)); }));
  }

  graph::Builder &b;
  Value experts;
  size_t rank;
  TokenRoute route;
  DenseMap<Value, Value> arrived;
  DenseSet<Value> products;
};

struct RouteTokens : impl::RouteTokensPassBase<RouteTokens> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (!function.getOps<RoutedMatmulOp>().empty() && failed(lower(function)))
        return signalPassFailure();
  }

  static LogicalResult lower(func::FuncOp function) {
    graph::Builder b(function.getLoc(), function.getContext());
    // By the experts that the rows name, and how many there are.
    DenseMap<std::pair<Value, Size>, std::unique_ptr<ExpertBlock>> blocks;
    for (auto op : llvm::to_vector(function.getOps<RoutedMatmulOp>())) {
      b.setInsertionPoint(op);
      b.setLoc(op.getLoc());
      try {
        auto &block = blocks[{op.getExperts(), shapeOf(op.getRhs()).front()}];
        if (!block)
          block = std::make_unique<ExpertBlock>(b, op);
        op.replaceAllUsesWith(block->lower(op));
      } catch (const BuildError &error) {
        return op.emitOpError("cannot be routed: ") << error.what();
      }
    }
    eraseDeadOps(function.front());
    return success();
  }
};
} // namespace
} // namespace raddle
