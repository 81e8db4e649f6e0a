// Merges kernels that compute the same thing.

#include "passes/fuse/CustomCalls.h"
#include "passes/schedule/Passes.h"

#include <unordered_map>

namespace raddle {
#define GEN_PASS_DEF_SHAREKERNELSPASS
#include "passes/schedule/Passes.h.inc"

namespace {
/// How the launches of a kernel follow it to its shared form.
struct Renumbering {
  StringAttr kernel;
  /// For each argument and each fault site, its earlier position.
  SmallVector<unsigned> arguments, faultSites;
};
} // namespace

/// Puts operations and arguments in the order in which a walk from the results
/// meets them. Otherwise it would matter what the model did between them.
static Renumbering normalize(plan::KernelOp kernel) {
  Block &body = *kernel.getBody();
  DenseMap<Operation *, unsigned> faultSites;
  for (Operation &op : body)
    if (graph::mayFault(&op))
      faultSites.try_emplace(&op, faultSites.size());

  Renumbering renumbering;
  if (customCallOf(kernel))
    renumbering.faultSites.push_back(0);
  Block *sorted = &kernel.getRegion().emplaceBlock();
  auto visit = [&](auto &visit, Operation *op) -> void {
    for (OpOperand &operand : op->getOpOperands()) {
      Value value = operand.get();
      if (value.getParentBlock() == sorted)
        continue;
      if (auto argument = dyn_cast<BlockArgument>(value)) {
        renumbering.arguments.push_back(argument.getArgNumber());
        value.replaceAllUsesWith(
            sorted->addArgument(value.getType(), value.getLoc()));
      } else {
        visit(visit, value.getDefiningOp());
      }
    }
    op->moveBefore(sorted, sorted->end());
    if (faultSites.contains(op))
      renumbering.faultSites.push_back(faultSites.at(op));
  };
  visit(visit, body.getTerminator());
  body.erase();
  return renumbering;
}

static void renumber(plan::LaunchOp launch, const Renumbering &renumbering) {
  launch.setKernelAttr(FlatSymbolRefAttr::get(renumbering.kernel));
  launch->setOperands(llvm::map_to_vector(
      renumbering.arguments, [&](unsigned i) { return launch.getOperand(i); }));
  ArrayAttr sites = launch.getFaultSitesAttr();
  if (!sites)
    return;
  SmallVector<Attribute> reordered;
  for (unsigned site : renumbering.faultSites)
    if (site < sites.size())
      reordered.push_back(sites[site]);
  launch.setFaultSitesAttr(ArrayAttr::get(launch.getContext(), reordered));
}

static size_t hashBody(plan::KernelOp kernel) {
  llvm::hash_code hash = 0;
  DenseMap<Value, unsigned> numbers;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    numbers.try_emplace(argument, numbers.size());
    hash = llvm::hash_combine(hash, argument.getType());
  }
  for (Operation &op : *kernel.getBody()) {
    hash = llvm::hash_combine(
        hash, OperationEquivalence::computeHash(
                  &op, [&](Value value) { return numbers.lookup(value); },
                  OperationEquivalence::ignoreHashValue,
                  OperationEquivalence::IgnoreLocations));
    for (Value result : op.getResults())
      numbers.try_emplace(result, numbers.size());
  }
  return hash;
}

namespace {
struct ShareKernels : impl::ShareKernelsPassBase<ShareKernels> {
  void runOnOperation() override {
    std::unordered_map<size_t, SmallVector<plan::KernelOp, 1>> distinct;
    DenseMap<StringAttr, Renumbering> renumberings;
    for (auto kernel :
         llvm::make_early_inc_range(getOperation().getOps<plan::KernelOp>())) {
      Renumbering &renumbering = renumberings[kernel.getSymNameAttr()];
      renumbering = normalize(kernel);
      auto &candidates = distinct[hashBody(kernel)];
      auto *twin = llvm::find_if(candidates, [&](plan::KernelOp other) {
        return OperationEquivalence::isRegionEquivalentTo(
            &kernel.getRegion(), &other.getRegion(),
            OperationEquivalence::IgnoreLocations);
      });
      if (twin == candidates.end()) {
        renumbering.kernel = kernel.getSymNameAttr();
        candidates.push_back(kernel);
      } else {
        renumbering.kernel = twin->getSymNameAttr();
        kernel.erase();
      }
    }

    getOperation().walk([&](plan::LaunchOp launch) {
      renumber(launch, renumberings.at(launch.getKernelAttr().getAttr()));
    });
  }
};
} // namespace
} // namespace raddle
