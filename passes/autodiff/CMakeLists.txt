raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Autodiff")

raddle_compiler_library(RaddleAutodiff
  SOURCES
    Activity.cpp
    Collectives.cpp
    Differentiate.cpp
    Recomputation.cpp
    SavedValues.cpp
  LINK RaddleGradients RaddlePlan)
