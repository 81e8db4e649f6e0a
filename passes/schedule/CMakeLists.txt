raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Schedule")
raddle_compiler_library(RaddleSchedule
  SOURCES
    Arena.cpp
    MarkInPlace.cpp
    OrderSteps.cpp
    Passes.cpp
    PlanBuffers.cpp
    RollRepeats.cpp
    ShareKernels.cpp
    StoredValues.cpp
    StoreWeights.cpp
  LINK RaddleCodegen RaddleDist RaddlePlan)
