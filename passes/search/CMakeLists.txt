raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Search")

raddle_compiler_library(RaddleSearch
  SOURCES
    ApplyLayout.cpp
    AxisSearch.cpp
    CostModel.cpp
    ExposeSequence.cpp
    ExposeSplits.cpp
    LayoutGraph.cpp
    MinSum.cpp
    ParallelOptions.cpp
    RepeatedLayers.cpp
    Resharder.cpp
    Roles.cpp
    SearchLayout.cpp
    Ways.cpp
  LINK RaddleDist)
