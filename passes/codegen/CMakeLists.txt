find_package(LLD REQUIRED CONFIG)

raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Codegen")

raddle_compiler_library(RaddleCodegen
  SOURCES
    AttentionGradientSchedule.cpp
    AttentionParts.cpp
    AttentionRows.cpp
    AttentionSchedule.cpp
    Backend.cpp
    BlockProduct.cpp
    Blocks.cpp
    CacheSchedules.cpp
    CudaAttention.cpp
    CudaMatmul.cpp
    CudaPagedAttention.cpp
    CudaQuantizedMatmul.cpp
    CudaToolkit.cpp
    Elements.cpp
    EmulatedCode.cpp
    Functions.cpp
    GenerateKernels.cpp
    GpuCode.cpp
    Groups.cpp
    Indices.cpp
    IntegerDots.cpp
    KernelEmitter.cpp
    LowerToLlvm.cpp
    MatmulBlock.cpp
    MatmulOperands.cpp
    MatmulSchedule.cpp
    Memory.cpp
    ObjectCode.cpp
    PageTable.cpp
    PagedAttentionSchedule.cpp
    QuantizedProduct.cpp
    QuantizedSchedule.cpp
    RoundingSchedule.cpp
    RowSchedule.cpp
    Scalars.cpp
    ScatterSchedule.cpp
    SharedProduct.cpp
    SharedTiles.cpp
    SortSchedule.cpp
    Strips.cpp
    Target.cpp
    Threads.cpp
  LINK RaddlePlan lldELF)
