// The functions into which a rank's program is cut, and the stages that run
// them.

#ifndef RADDLE_PASSES_STAGE_STAGES_H
#define RADDLE_PASSES_STAGE_STAGES_H

#include "dialects/plan/Routines.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace raddle::stage {

/// What a function does in a run. It is named for that, and for its number.
enum class Part : uint8_t {
  Prepare, ///< Makes the working copies of a stage's weights.
  Chunk,   ///< Some layers, forward and backward, on one microbatch.
  Reduce,  ///< Completes the gradients, and gives a training step's outputs.
  Update,  ///< Writes the new state.
  Total,   ///< Gives an evaluation's outputs.
};

int64_t stageCount(ModuleOp module);
int64_t microbatchCount(ModuleOp module);

/// Adds an empty function with the arguments of `@main`. `number` is the chunk,
/// or for the other parts the stage.
func::FuncOp addRoutine(ModuleOp module, Part part, int64_t number);
/// Null if there is none.
func::FuncOp findRoutine(ModuleOp module, Part part, int64_t number);
/// In the model's order. Chunk `c` runs on stage `c % stageCount`.
SmallVector<func::FuncOp> chunksOf(ModuleOp module);
/// The `number` that the routine was added with.
int64_t numberOf(func::FuncOp routine);
/// Ends `routine`, which returns the plan's outputs or nothing.
void finishRoutine(func::FuncOp routine, ValueRange outputs = {});

/// Whether the variable is part of what a checkpoint holds.
bool isState(plan::VariableOp variable);

} // namespace raddle::stage

#endif // RADDLE_PASSES_STAGE_STAGES_H
