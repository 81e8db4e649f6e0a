find_package(LLD REQUIRED CONFIG)

raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Codegen")

raddle_compiler_library(RaddleCodegen
  SOURCES
    AttentionSchedule.cpp
    BlockProduct.cpp
    Blocks.cpp
    CudaSchedules.cpp
    Elements.cpp
    Functions.cpp
    GenerateKernels.cpp
    Indices.cpp
    KernelEmitter.cpp
    LowerToLlvm.cpp
    MatmulSchedule.cpp
    Memory.cpp
    ObjectCode.cpp
    RowSchedule.cpp
    Scalars.cpp
    SharedTiles.cpp
    Target.cpp
    Threads.cpp
  LINK RaddlePlan lldELF)
