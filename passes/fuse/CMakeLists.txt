raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Fuse")

raddle_compiler_library(RaddleFuse
  SOURCES Fuse.cpp Grouping.cpp
  LINK RaddlePlan)
