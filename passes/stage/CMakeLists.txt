raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Stage")

raddle_compiler_library(RaddleStage
  SOURCES CallOrder.cpp CutStages.cpp OrderCalls.cpp PlaceHooks.cpp Stages.cpp
  LINK RaddleAutodiff RaddleDist RaddlePlan)
