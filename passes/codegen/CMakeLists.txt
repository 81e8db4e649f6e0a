find_package(LLD REQUIRED CONFIG)

raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Codegen")

raddle_compiler_library(RaddleCodegen
  SOURCES
    AttentionGradientSchedule.cpp
    AttentionRows.cpp
    AttentionSchedule.cpp
    Backend.cpp
    BlockProduct.cpp
    Blocks.cpp
    CacheSchedules.cpp
    CudaAttention.cpp
    CudaMatmul.cpp
    CudaPagedAttention.cpp
    CudaToolkit.cpp
    Elements.cpp
    EmulatedCode.cpp
    Functions.cpp
    GenerateKernels.cpp
    GpuCode.cpp
    Groups.cpp
    Indices.cpp
    KernelEmitter.cpp
    LowerToLlvm.cpp
    MatmulSchedule.cpp
    Memory.cpp
    ObjectCode.cpp
    PagedAttentionSchedule.cpp
    PagedCache.cpp
    RowSchedule.cpp
    Scalars.cpp
    ScatterSchedule.cpp
    SharedTiles.cpp
    SortSchedule.cpp
    Target.cpp
    Threads.cpp
  LINK RaddlePlan lldELF)
