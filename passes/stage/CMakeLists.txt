raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Stage")

# The simulator follows the same order, and has no MLIR in it.
add_library(RaddleCallOrder STATIC CallOrder.cpp)

raddle_compiler_library(RaddleStage
  SOURCES CutStages.cpp FormCaches.cpp OrderCalls.cpp PlaceHooks.cpp Stages.cpp
  LINK RaddleAutodiff RaddleCallOrder RaddleDist RaddlePlan)
