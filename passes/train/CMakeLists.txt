raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Train")

raddle_compiler_library(RaddleTrain
  SOURCES
    AddOptimizer.cpp
    Boxes.cpp
    FormVariables.cpp
    Gradients.cpp
    Optimizers.cpp
    Settings.cpp
    Variables.cpp
  LINK RaddleStage)
