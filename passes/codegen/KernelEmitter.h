// Generates the elements of a kernel's tensors, on demand.

#ifndef RADDLE_PASSES_CODEGEN_KERNELEMITTER_H
#define RADDLE_PASSES_CODEGEN_KERNELEMITTER_H

#include "dialects/graph/TrainingOps.h"
#include "dialects/plan/Ops.h"
#include "passes/codegen/Indices.h"
#include "passes/codegen/Scalars.h"
#include "passes/codegen/Target.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace raddle::codegen {

/// An element in memory: `offset` elements past the pointer `base`.
struct Address {
  Value base;
  Size offset;
};

/// The signature that runtime/device/KernelAbi.h lays down.
LLVM::LLVMFunctionType kernelFunctionType(plan::KernelOp kernel,
                                          const Target &target,
                                          size_t symbolCount);
/// How many elements make each result of `op`.
Size reducedCount(graph::ReduceOp op);

/// A schedule (see Schedules.h) writes the loops of a kernel, and asks this for
/// what is computed inside them. Operations are always appended, in order.
class KernelEmitter {
public:
  /// Fills `function`, which is empty and has the kernel ABI. `symbols` are the
  /// model's, in the plan's order.
  KernelEmitter(plan::KernelOp kernel, LLVM::LLVMFuncOp function,
                const Target &target, ArrayRef<Size> symbols);
  /// For a CPU function that kernels call, whose entry block is empty. It has
  /// no tensors, tasks or scratch memory.
  KernelEmitter(LLVM::LLVMFuncOp function, const Target &target,
                DenseMap<Size, Value> symbols);

  ImplicitLocOpBuilder b;
  const Target &target;
  plan::KernelOp kernel;
  Indices indices;

  /// Declares the kernel's tasks, and returns those of one call. Call it once.
  Span declareTasks(Size count);
  /// Declares them as a grid whose last dimension varies fastest, and builds
  /// the body of one.
  void forEachTask(ArrayRef<Size> grid, function_ref<void(Index task)> body);
  /// A 64-byte aligned pointer to the thread's own memory, which keeps its
  /// contents between the tasks of one call. `bytes` uses only model symbols.
  /// On CUDA it is the task's shared memory, and `bytes` is a constant.
  Value allocateScratch(Size bytes);

  /// CUDA only: gives each task `count` threads, and returns this one's number.
  Size useThreads(int64_t count);
  /// CUDA only: waits for all the task's threads, and shows them each other's
  /// stores.
  void barrier();
  /// CUDA only: `value`, a scalar, from the thread of this warp whose number
  /// differs in the bits of `laneMask`. The whole warp must call it.
  Value exchange(Value value, int32_t laneMask);
  /// Runs `body` on one thread of the team of `indices`.
  void onLeader(function_ref<void()> body);
  /// Combines a scalar from each member of `team`, and gives all the result.
  Value reduceTeam(const Team &team, graph::BinaryKind kind, Value value,
                   Type elementType);

  /// The element of `tensor` at `index`, in its register type: a vector if it
  /// differs between `lanes`, or else a scalar. Whatever it depends on in the
  /// kernel is computed here, unless that is still visible from before.
  Value element(Value tensor, ArrayRef<Size> index, const Lanes &lanes = {});
  /// The same, but always a vector. Lanes that are off hold anything.
  Value elements(Value tensor, ArrayRef<Size> index, const Lanes &lanes);
  /// Supplies an element that only the schedule can compute.
  void define(Value tensor, ArrayRef<Size> index, const Lanes &lanes,
              Value value);
  /// Where the element lies, if `tensor` is just a view of an argument.
  std::optional<Address> addressOf(Value tensor, ArrayRef<Size> index);
  /// True, unless `tensor` is an argument over which the first result lies.
  Value liesOutsideResult(Value tensor);

  /// The shape that the kernel's results have, before any final reshape.
  ArrayRef<Size> iterationShape();
  /// Computes and stores every result at `index` of the iteration shape.
  void storeResults(ArrayRef<Size> index, const Lanes &lanes = {});
  Address resultAddress(unsigned result, ArrayRef<Size> index);
  Value load(const Address &address, Type elementType, const Lanes &lanes);
  void store(Value value, const Address &address, Type elementType,
             const Lanes &lanes);
  /// Where `op`, a gather or a scatter, finds in `source` the element at
  /// `index` of its gathered shape. An index out of range reports a fault.
  Index lookUp(Operation *op, Value source, ValueRange indexTensors,
               int64_t dim, bool wraps, ArrayRef<Size> index,
               const Lanes &lanes);

  /// Whether `0 <= position < extent`, in each lane.
  Value isBelow(Size position, Size extent);

  int64_t threadCount() const { return threads; }
  Size taskCount() const { return tasks; }
  Size scratchBytes() const { return scratchEnd; }

private:
  Value compute(Operation *op, ArrayRef<Size> index, const Lanes &lanes);
  Value computePointwise(Operation *op, ArrayRef<Size> index,
                         const Lanes &lanes);
  Value computeConcat(graph::ConcatOp op, ArrayRef<Size> index,
                      const Lanes &lanes);
  Value computeReduce(graph::ReduceOp op, ArrayRef<Size> index,
                      const Lanes &lanes);
  Value computeGather(graph::GatherOp op, ArrayRef<Size> index,
                      const Lanes &lanes);
  Value computeRandom(graph::RandomOp op, ArrayRef<Size> index,
                      const Lanes &lanes);
  /// To the first lane if the lanes are neighbours, or else to each.
  Value pointerTo(const Address &address, Type elementType);
  /// How many elements, up to a vector, the address is known to be a multiple
  /// of.
  int64_t alignedElements(const Address &address);
  Value allocateShared(int64_t sizeBytes);
  /// Zero, as a vector if `index` differs between lanes.
  Value placeholder(Value tensor, ArrayRef<Size> index);
  bool variesAcrossLanes(ArrayRef<Size> index);
  /// Reports a fault of `op` if `isBad` holds in an active lane.
  void reportIf(Value isBad, Operation *op, Value index, Value extent,
                const Lanes &lanes);

  LLVM::LLVMFuncOp function;
  SmallVector<Value> buffers;
  Value fault;
  Size tasks, scratchEnd;
  int64_t threads = 1;

  struct Known {
    Index index;
    Value mask, value;
  };
  DenseMap<Value, SmallVector<Known, 1>> known;
};

/// Runs `body` if `condition` holds.
void when(KernelEmitter &emitter, Value condition, function_ref<void()> body);

} // namespace raddle::codegen

#endif // RADDLE_PASSES_CODEGEN_KERNELEMITTER_H
