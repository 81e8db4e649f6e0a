// Builds the module of an imported model, and keeps its shape constraints.

#ifndef RADDLE_FRONTEND_COMMON_MODELBUILDER_H
#define RADDLE_FRONTEND_COMMON_MODELBUILDER_H

#include "dialects/graph/Builder.h"
#include "frontend/common/ModelLimits.h"
#include "frontend/common/ModelState.h"
#include "frontend/common/Plugins.h"
#include "frontend/common/ShapeSolver.h"
#include "frontend/common/UnsupportedOperators.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringSet.h"

namespace raddle::frontend {

/// What the user says about a model.
struct ImportOptions {
  /// From `--shape`: inputs whose shape is fixed.
  std::vector<std::pair<std::string, SmallVector<int64_t>>> fixedShapes;
  /// Whether to build a model in training, as dialects/graph/Training.h says.
  bool trains = false;
  /// Whether the loss is the cross-entropy of the first output against a new
  /// input, `labels`.
  bool addsCrossEntropy = false;
  /// From `--freeze`: patterns for the names of tensors that must not train.
  std::vector<std::string> frozen;
  CustomOperators customOperators;
  /// Whether custom operators need a CUDA function, and not a CPU one.
  bool isForGpu = false;
  /// Values of the model that become outputs too, under "probe:" and their
  /// name.
  llvm::StringSet<> probes;
  /// If it is set, it receives the unsupported operators in place of an error.
  std::vector<UnsupportedOperator> *unsupported = nullptr;
};

/// Sizes that must be equal are unified, which rewrites the types of the values
/// built so far; what cannot be settled now becomes a guard. So read shapes
/// from values afresh, and `resolve` a size that was kept from earlier.
class ModelBuilder : public graph::Builder {
public:
  ModelBuilder(MLIRContext *context, const ImportOptions &options);

  /// The symbol of this name, which may be any text; `example` is a typical
  /// value.
  Size symbol(StringRef name, int64_t example);
  /// Applies the options' fixed shape, if there is one for `name`.
  Value addInput(StringRef name, ArrayRef<Size> shape, Type elementType);
  void addOutput(StringRef name, Value value);
  /// Makes `value` an output if the options ask for the value of this name.
  void probe(StringRef name, Value value);
  /// A tensor in a file, checked to lie within it. The same bytes under the
  /// same shape give the same value, except in training.
  Value weight(StringRef name, StringRef file, int64_t offsetBytes,
               ArrayRef<int64_t> shape, ArrayRef<int64_t> strides,
               Type elementType);
  /// Completes and verifies the module. Every symbol that is left can be read
  /// from a dimension of an input, as `scale * symbol + offset`, or is bound.
  /// Null after emitting diagnostics.
  OwningOpRef<ModuleOp> finish();

  void requireEqual(Size lhs, Size rhs) override;
  Size resolve(Size size) override;
  /// Guards `size >= 0` unless it is proven, and throws if it cannot hold. With
  /// no `message`, the guard states the inequality.
  void requireNonNegative(Size size, const Twine &message = "") override;
  /// Whether `size >= 0`, if that is the same for all inputs. Where it is
  /// enough that some dimensions are not empty, it guards that they are not.
  std::optional<bool> decideNonNegative(Size size);

  /// The value of `size` when every symbol has its typical value.
  int64_t example(Size size) { return symbols.example(resolve(size)); }
  /// `size` in the user's terms, such as "input_ids dimension 1".
  std::string describe(Size size) { return symbols.describe(resolve(size)); }

  /// A new symbol that takes the value of an integer scalar, here and at run
  /// time. A negative one fails the run. `meaning` is for messages.
  Size bindSize(Value scalar, const Twine &meaning, int64_t example);
  /// A function for `graph.if` or `graph.loop`, with arguments of the types of
  /// `like`. What it reads from outside is added to them when the model is
  /// finished. See ControlFlow.h.
  func::FuncOp buildBody(StringRef kind, ValueRange like,
                         function_ref<SmallVector<Value>(ValueRange)> build);

  const ImportOptions &getOptions() const { return options; }
  bool isTraining() const { return options.trains; }
  /// Empty unless the model is in training.
  ModelState &getState() { return state; }
  bool hasGradient(Value value) {
    return isTraining() && state.hasGradient(value);
  }
  /// `value`, with no gradient through it.
  Value detach(Value value);
  /// An `i1` scalar that is false while a model in training is evaluated.
  Value trainingFlag();
  /// An `i64` scalar that differs from every other, and from step to step. In
  /// inference it follows from an input of its own, `random_seed`.
  Value newRandomKey();

private:
  void applyFixedShape(StringRef name, ArrayRef<Size> shape);
  void rewriteSizes();
  void closeBodies();
  /// A bound symbol that was solved for must turn out as it was solved.
  void guardBoundSymbols(SmallVectorImpl<ShapeGuard> &guards);
  void checkFixedShapesWereUsed();
  llvm::SmallSetVector<Size, 4> readableSymbols();
  Value addSetting(StringRef setting, Type elementType);
  /// Also drops the settings that nothing reads.
  void nameSettings();
  Value addCrossEntropy();
  Value findLoss();
  void chooseTrainingResults();
  void markTrainingPorts();

  ImportOptions options;
  ModelLimits limits;
  ShapeSymbols symbols;
  ShapeSolver solver;
  OwningOpRef<ModuleOp> module;
  func::FuncOp main;
  SmallVector<std::string> inputNames, outputNames;
  SmallVector<Value> outputs;
  /// By file, offset, strides and type.
  DenseMap<std::tuple<Attribute, int64_t, Attribute, Type>, Value> weights;
  ModelState state;
  DenseMap<Value, StringRef> settings;
  Value flag;
  SmallVector<func::FuncOp> bodies;
  int bodyDepth = 0;
  /// In inference.
  Value seed;
  int64_t keyCount = 0;
};

} // namespace raddle::frontend

#endif // RADDLE_FRONTEND_COMMON_MODELBUILDER_H
