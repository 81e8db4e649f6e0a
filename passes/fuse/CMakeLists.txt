raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Fuse")

raddle_compiler_library(RaddleFuse
  SOURCES
    ConvolutionCalls.cpp
    CustomCalls.cpp
    Fuse.cpp
    Grouping.cpp
    LibraryCalls.cpp
    PrepareMasks.cpp
    SplitKeys.cpp
    SplitSums.cpp
    Strided.cpp
  LINK RaddlePlan)
