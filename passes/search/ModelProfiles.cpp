// Profiles a model for each family of layouts that the search asks about.

#include "passes/search/ModelProfiles.h"

#include "passes/search/ApplyLayout.h"
#include "passes/search/RepeatedLayers.h"
#include "passes/search/SearchRequest.h"

#include "mlir/Transforms/RegionUtils.h"

namespace raddle {

/// Null unless `op` is a matrix of weights.
static StringAttr nameOfMatrix(Operation *op, const Roles &roles) {
  auto weight = dyn_cast<graph::WeightOp>(op);
  return weight && roles.of(op) == Role::Stored ? weight.getNameAttr()
                                                : nullptr;
}

ModelProfiles::ModelProfiles(func::FuncOp function,
                             const cluster::NodeType &nodes)
    : nodes(nodes) {
  MarkedModel model(function, function->getParentOfType<ModuleOp>());
  // A chunk cannot be empty, though a model can.
  ArrayRef<Segment> segments = model.segments;
  if (segments.size() > 1 && segments.front().ops.empty())
    segments = segments.drop_front();
  if (segments.size() > 1 && segments.back().ops.empty())
    segments = segments.drop_back();

  for (const Segment &segment : segments) {
    marks.push_back(segment.mark);
    for (Operation *op : segment.ops)
      for (Value operand : op->getOperands())
        if (model.roles.of(operand) == Role::Stored && isContraction(op))
          workingBytes = double(graph::typeOf(operand).getElementBytes());
  }
  findSharedWeights(model, segments);
  shorten(function, model, segments);
}

void ModelProfiles::findSharedWeights(const MarkedModel &model,
                                      ArrayRef<Segment> segments) {
  for (auto [index, segment] : llvm::enumerate(segments))
    for (auto [weight, use] : model.weightsOf(segment))
      if (StringAttr name = nameOfMatrix(weight, model.roles))
        sharedWeights[name].push_back(int(index));
  sharedWeights.remove_if([](auto &entry) { return entry.second.size() < 2; });
}

void ModelProfiles::shorten(func::FuncOp function, const MarkedModel &model,
                            ArrayRef<Segment> segments) {
  RepeatedLayers layers(function, model.roles);
  // Segments with equal keys cost the same.
  auto keyOf = [&](const Segment &segment) {
    std::vector<const void *> key;
    for (Operation *op : segment.ops) {
      key.push_back(layers.representativeOf(op));
      for (Value operand : op->getOperands())
        if (model.active.contains(operand))
          key.push_back(nullptr);
    }
    for (auto [weight, use] : model.weightsOf(segment))
      if (sharedWeights.contains(nameOfMatrix(weight, model.roles)))
        key.push_back(weight);
    return std::pair(segment.isLayer, key);
  };

  IRMapping copies;
  shortModule = cast<ModuleOp>(function->getParentOp()->clone(copies));
  int standIn = int(segments.data() - model.segments.data()) - 1, likeness = 0;
  const Segment *last = nullptr;
  for (const Segment &segment : segments) {
    likeness = last && keyOf(segment) == keyOf(*last) ? likeness + 1 : 0;
    if (likeness < 2) {
      last = &segment;
      ++standIn;
    } else {
      for (auto [ours, theirs] : llvm::zip(segment.ops, last->ops))
        copies.lookup(ours)->replaceAllUsesWith(copies.lookup(theirs));
      copies.lookup(segment.mark)->erase();
    }
    standIns.push_back(standIn);
  }
  IRRewriter rewriter(function.getContext());
  (void)runRegionDCE(rewriter,
                     copies.lookup(function.getOperation())->getRegions());
}

static simulate::Layout familyOf(const simulate::Layout &layout) {
  auto upToTwo = [](int64_t count) { return std::min<int64_t>(count, 2); };
  return {.dp = upToTwo(layout.dp / layout.ep) * layout.ep,
          .tp = layout.tp,
          .cp = upToTwo(layout.cp),
          .ep = layout.ep,
          .sp = layout.sp,
          .microbatches = upToTwo(layout.microbatches)};
}

const simulate::Profile *ModelProfiles::find(const simulate::Layout &layout) {
  if (layout.chunks() > std::ssize(marks)) {
    addObstacle(llvm::formatv("pipeline parallelism needs pp x interleave "
                              "chunks, and the model can be cut into only {0}",
                              marks.size()));
    return nullptr;
  }
  if (layout.interleave > 1 && layout.pp == 1) {
    addObstacle("interleave needs a pipeline, and pp is 1");
    return nullptr;
  }
  simulate::Layout family = familyOf(layout);
  if (!families.contains(family))
    profileFamily(family);
  const std::optional<simulate::Profile> &profile = families.at(family);
  return profile ? &*profile : nullptr;
}

void ModelProfiles::refuse(const simulate::Layout &layout,
                           std::string obstacle) {
  families[familyOf(layout)].reset();
  addObstacle(std::move(obstacle));
}

void ModelProfiles::addObstacle(std::string obstacle) {
  if (!llvm::is_contained(obstacles, obstacle))
    obstacles.push_back(std::move(obstacle));
}

void ModelProfiles::profileFamily(const simulate::Layout &family) {
  ParallelOptions settings = settingsOf(family);
  dist::MeshAttr mesh = meshOf(settings, shortModule->getContext());
  CostModel costs(*shortModule, mesh, nodes);
  auto laidOut = layOut(shortModule->lookupSymbol<func::FuncOp>("main"),
                        settings, mesh, costs);
  if (laidOut)
    families[family] = read(**laidOut);
  else
    refuse(family, toString(laidOut.takeError()));
}

simulate::Profile ModelProfiles::read(func::FuncOp laidOut) const {
  MarkedModel model(laidOut, *shortModule);
  simulate::Profile profile;
  for (int standIn : standIns)
    profile.segments.push_back(standIn - standIns.front());

  DenseSet<StringAttr> counted;
  for (int index = standIns.front(); index <= standIns.back(); ++index) {
    simulate::Block &block =
        profile.blocks.emplace_back(profileBlock(model, index));
    for (auto [op, use] : model.weightsOf(model.segments[index])) {
      simulate::SharedWeight weight = model.measureWeight(op, use);
      StringAttr name = nameOfMatrix(op, model.roles);
      int64_t experts = model.countExperts(use);
      profile.experts = std::max(profile.experts, experts);
      if (!sharedWeights.contains(name)) {
        if (experts > 0)
          block.expertElements += weight.trainedElements;
        block.trainedElements += weight.trainedElements;
        block.frozenBytes += weight.frozenBytes;
        continue;
      }
      block.sharedTrainedElements += weight.trainedElements;
      weight.segments = sharedWeights.lookup(name);
      if (counted.insert(name).second)
        profile.sharedWeights.push_back(std::move(weight));
    }
  }
  return profile;
}

} // namespace raddle
