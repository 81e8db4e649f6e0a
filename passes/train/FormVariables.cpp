// Holds a rank's part of the model's state in variables.

#include "dialects/dist/Mesh.h"
#include "dialects/graph/RoutingOps.h"
#include "dialects/graph/Training.h"
#include "passes/DeadOps.h"
#include "passes/train/Boxes.h"
#include "passes/train/Passes.h"
#include "passes/train/Variables.h"

namespace raddle {
#define GEN_PASS_DEF_FORMVARIABLESPASS
#include "passes/train/Passes.h.inc"

using namespace train;
using Kind = plan::VariableKind;

/// Calls `visit` on the views of `tensor`, and on whatever else uses one.
static void forEachUser(Value tensor, function_ref<void(Operation *)> visit) {
  for (Operation *user : llvm::to_vector(tensor.getUsers())) {
    if (user->hasTrait<graph::View>())
      forEachUser(user->getResult(0), visit);
    visit(user);
  }
}

/// If all that is done with `tensor` starts with a cast to one float type,
/// gives it and its views that type instead.
static void absorbCasts(Value tensor) {
  SetVector<Type> types;
  forEachUser(tensor, [&](Operation *user) {
    if (!user->hasTrait<graph::View>())
      types.insert(isa<graph::CastOp>(user)
                       ? graph::elementTypeOf(user->getResult(0))
                       : graph::elementTypeOf(tensor));
  });
  if (types.size() != 1 || types[0] == graph::elementTypeOf(tensor) ||
      !isa<FloatType>(types[0]) ||
      !isa<FloatType>(graph::elementTypeOf(tensor)))
    return;
  auto retype = [&](Value view) {
    view.setType(graph::TensorType::get(graph::shapeOf(view), types[0]));
  };
  forEachUser(tensor, [&](Operation *user) {
    if (user->hasTrait<graph::View>())
      return retype(user->getResult(0));
    user->getResult(0).replaceAllUsesWith(user->getOperand(0));
    user->erase();
  });
  retype(tensor);
}

namespace {
class VariableFormer {
public:
  explicit VariableFormer(func::FuncOp main)
      : module(main->getParentOfType<ModuleOp>()), main(main),
        end(main.front().getTerminator()), variables(module),
        zero(zeroLevel(module)) {}

  void run() {
    sliceWeightsFirst(main);
    DenseMap<Attribute, graph::WeightOp> weights;
    for (auto weight : main.getOps<graph::WeightOp>())
      weights[weight.getNameAttr()] = weight;
    for (unsigned result = 0; result < main.getNumResults(); ++result)
      if (Attribute name = main.getResultAttr(result, graph::kUpdatesAttr))
        updatingResults[name] = result;

    for (auto [index, tensor] :
         llvm::enumerate(graph::getStateTensors(module))) {
      auto number = static_cast<int64_t>(index);
      if (graph::WeightOp weight = weights.lookup(tensor.names.front())) {
        for (const Box &box : findBoxes(weight))
          addBox(tensor, placeOf(number, box.start, graph::shapeOf(box.tensor)),
                 box.tensor);
      } else {
        Shape origin(tensor.type.getRank(),
                     graph::constantSize(main.getContext(), 0));
        addBox(tensor, placeOf(number, origin, tensor.type.getShape()), {});
      }
    }
    replaceResults();
  }

private:
  Place placeOf(int64_t tensor, ArrayRef<Size> start, ArrayRef<Size> shape) {
    Place place{tensor, Shape(start), Shape(shape), deviceAxes(module)};
    llvm::erase_if(place.replicaAxes, [&](StringRef axis) {
      Size coordinate = dist::coordinate(dist::getMesh(module), axis);
      return axis == dist::kPipelineAxis || llvm::any_of(start, [&](Size size) {
               return graph::mentions(size, coordinate);
             });
    });
    return place;
  }

  /// `value` is the box in the program, or null if the program never reads it.
  void addBox(const graph::StateTensor &tensor, const Place &place,
              Value value) {
    StringRef name = tensor.names.front();
    auto update = updatingResults.find(tensor.names.front());
    bool isUpdated = update != updatingResults.end();
    SmallVector<ShardStep, 1> shards;
    if (value && !isUpdated && zero >= (tensor.trains ? 1 : 3))
      shards = shardOverReplicas(place, module);

    Type type = tensor.type.getElementType();
    if (tensor.trains && type.getIntOrFloatBitWidth() < 32)
      type = Float32Type::get(type.getContext());
    plan::VariableOp master = variables.add(
        name, Kind::Tensor, shards.empty() ? place : shards.back().part, type);
    master.setTrains(tensor.trains);
    if (isUpdated)
      addPendingUpdate(master, end->getOperand(update->second));
    if (value)
      replaceBox(value, master, place, shards);
  }

  void replaceBox(Value value, plan::VariableOp master, const Place &place,
                  ArrayRef<ShardStep> shards) {
    graph::Builder b(value.getLoc(), value.getDefiningOp());
    // A stand-in, whose type can change while the weight keeps its own.
    Value standIn = plan::BarrierOp::create(b, value);
    value.replaceAllUsesExcept(standIn, standIn.getDefiningOp());
    // A frozen weight of 16 bits is widened as it is read, and needs no copy.
    if (master.getTrains() || master.getType().getElementBytes() > 2)
      absorbCasts(standIn);
    Type type = graph::elementTypeOf(standIn);

    Value replacement;
    if (zero == 3 ||
        (shards.empty() && standIn.getType() == master.getType())) {
      replacement = gather(b, b.cast(read(b, master), type), shards);
    } else {
      plan::VariableOp copy = variables.add(master.getName() + ".copy",
                                            Kind::WorkingCopy, place, type);
      copy.setTrains(master.getTrains());
      copy->setAttr(kMasterAttr, FlatSymbolRefAttr::get(master.getNameAttr()));
      replacement = read(b, copy);
    }
    standIn.replaceAllUsesWith(replacement);
    standIn.getDefiningOp()->erase();
  }

  void addPendingUpdate(plan::VariableOp master, Value next) {
    graph::Builder b(next.getLoc(), end);
    Place place = Place::of(master);
    for (int64_t dim = 0; dim < std::ssize(place.shape); ++dim)
      next = b.slice(next, dim, place.start[dim], place.shape[dim]);
    plan::VariableOp pending =
        variables.addTemporary(master.getName() + ".next", master.getType());
    pending->setAttr(kMasterAttr, FlatSymbolRefAttr::get(master.getNameAttr()));
    write(b, pending, b.cast(next, master.getType().getElementType()))
        ->setAttr(graph::kUpdatesAttr, b.getUnitAttr());
  }

  void replaceResults() {
    graph::Builder b(end->getLoc(), end);
    plan::LossOp::create(b, end->getOperand(graph::kLossResult));
    Value weight = end->getOperand(graph::kLossWeightResult);
    write(b, variables.addTemporary(kLossWeightVariable, graph::typeOf(weight)),
          weight);
    end->setOperands({});
    main.removeResAttrsAttr();
    main.setType(b.getFunctionType(main.getArgumentTypes(), {}));
    eraseDeadOps(main.front());
  }

  ModuleOp module;
  func::FuncOp main;
  Operation *end;
  Variables variables;
  int64_t zero;
  /// By the name of the tensor.
  DenseMap<Attribute, unsigned> updatingResults;
};

struct FormVariables : impl::FormVariablesPassBase<FormVariables> {
  void runOnOperation() override {
    if (!graph::isTraining(getOperation()))
      return markAllAnalysesPreserved();
    auto main = getOperation().lookupSymbol<func::FuncOp>("main");
    if (!main || main.isExternal() ||
        main.getNumResults() <= graph::kLossWeightResult) {
      getOperation().emitError(
          "a model in training returns its loss and that loss's weight");
      return signalPassFailure();
    }
    // Its range is too small for gradients, unless the loss is scaled.
    for (Operation &op : main.getOps())
      if (isa<graph::MatmulOp, graph::GroupedMatmulOp, graph::ConvOp>(op) &&
          graph::elementTypeOf(op.getResult(0)).isF16()) {
        getOperation().emitError(
            "cannot train in f16, in which small gradients vanish; use "
            "--precision bf16 or f32");
        return signalPassFailure();
      }
    VariableFormer(main).run();
  }
};
} // namespace
} // namespace raddle
