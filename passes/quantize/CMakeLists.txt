raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Quantize")

raddle_compiler_library(RaddleQuantize
  SOURCES ChooseQuantized.cpp QuantizeWeights.cpp WeightUses.cpp
  LINK RaddlePlan RaddleSchedule)
