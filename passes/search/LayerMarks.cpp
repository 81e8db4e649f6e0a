// Marks the places between a model's layers, where a pipeline may be cut.

#include "passes/search/LayerMarks.h"

#include "dialects/plan/Routines.h"
#include "passes/search/RepeatedLayers.h"

#include <set>

namespace raddle {

namespace {

/// Place `p` lies just before the `p`th computed operation.
class Places {
public:
  Places(func::FuncOp function, const Roles &roles) {
    for (Operation &op : function.getOps())
      if (roles.of(&op) == Role::Computed) {
        positions[&op] = std::ssize(ops);
        ops.push_back(&op);
      }
    measureLiveValues();
  }

  void addLayers(const RepeatedLayers::Run &run) {
    int64_t first = positions.at(run.first);
    auto period = int64_t(run.opsPerLayer);
    // A run starts wherever the repetition does, which may be a little before
    // or after a layer does. Its second layer shows what is live in any.
    int64_t second = first + period, shift = 0;
    for (int64_t distance = 1; distance <= period / 2; ++distance)
      for (int64_t other : {-distance, distance})
        if (live[second + other].bytes < live[second + shift].bytes)
          shift = other;
    double narrowest = live[second + shift].bytes;
    for (int64_t layer = 0; layer <= int64_t(run.layers); ++layer) {
      int64_t place = first + shift + layer * period;
      bool isInside = layer > 0 && layer < int64_t(run.layers);
      if (place >= 0 && place <= std::ssize(ops) &&
          (isInside || live[place].bytes <= 2 * narrowest))
        marks.insert(place);
      if (layer < int64_t(run.layers))
        layerStarts.insert(place);
    }
  }

  void addNarrowPlaces(bool withinLayers) {
    std::set<int64_t> bounds = marks;
    bounds.insert({0, std::ssize(ops)});
    for (auto [begin, end] : llvm::zip(bounds, llvm::drop_begin(bounds)))
      if (withinLayers || !layerStarts.contains(begin))
        addNarrowPlaces(begin, end);
  }

  int64_t countSegments() const {
    return 1 + llvm::count_if(marks, [&](int64_t place) {
             return place > 0 && place < std::ssize(ops);
           });
  }

  /// Weights and cheap values that follow an operation go with the next.
  void insertMarks(func::FuncOp function) const {
    OpBuilder b = OpBuilder::atBlockBegin(&function.front());
    for (int64_t place : marks) {
      if (place > 0)
        b.setInsertionPointAfter(ops[place - 1]);
      plan::LayerOp::create(b, function.getLoc(), /*startsChunk=*/false);
    }
  }

private:
  struct Live {
    int64_t values = 0;
    double bytes = 0;
  };

  void measureLiveValues() {
    auto end = std::ssize(ops);
    live.resize(end + 2);
    for (auto [position, op] : llvm::enumerate(ops)) {
      auto lastUse = int64_t(position);
      for (Operation *user : op->getUsers())
        lastUse = std::max(lastUse, positions.lookup_or(user, end));
      graph::TensorType type = graph::typeOf(op->getResult(0));
      auto bytes = double(type.getElementBytes());
      for (Size extent : type.getShape())
        bytes *= double(graph::evaluateExample(extent, op));
      ++live[position + 1].values, --live[lastUse + 1].values;
      live[position + 1].bytes += bytes, live[lastUse + 1].bytes -= bytes;
    }
    for (int64_t place = 1; place <= end; ++place) {
      live[place].values += live[place - 1].values;
      live[place].bytes += live[place - 1].bytes;
    }
  }

  /// Between two contractions, the last place with the fewest bytes, unless
  /// more values cross it than cross the stretch's ends.
  void addNarrowPlaces(int64_t begin, int64_t end) {
    int64_t mostValues =
        std::max({int64_t(1), live[begin].values, live[end].values});
    std::optional<int64_t> best;
    bool followsWork = false;
    for (int64_t place = begin; place < end; ++place) {
      if (followsWork && live[place].values <= mostValues &&
          (!best || live[place].bytes <= live[*best].bytes))
        best = place;
      if (!isContraction(ops[place]))
        continue;
      if (best)
        marks.insert(*best);
      best.reset();
      followsWork = true;
    }
  }

  std::vector<Operation *> ops;
  DenseMap<Operation *, int64_t> positions;
  std::vector<Live> live;
  std::set<int64_t> marks, layerStarts;
};

} // namespace

void markLayers(func::FuncOp function, int64_t wantedSegments) {
  Roles roles(function);
  Places places(function, roles);
  RepeatedLayers layers(function, roles);
  for (const RepeatedLayers::Run &run : layers.getRuns())
    places.addLayers(run);
  places.addNarrowPlaces(/*withinLayers=*/false);
  if (places.countSegments() < wantedSegments)
    places.addNarrowPlaces(/*withinLayers=*/true);
  places.insertMarks(function);
}

SmallVector<Segment> listSegments(func::FuncOp function, const Roles &roles) {
  SmallVector<Segment> segments(1);
  for (Operation &op : function.getOps()) {
    if (isa<plan::LayerOp>(op)) {
      segments.back().isLayer = segments.back().mark;
      segments.push_back({&op});
    } else if (roles.of(&op) == Role::Computed) {
      segments.back().ops.push_back(&op);
    }
  }
  return segments;
}

} // namespace raddle
