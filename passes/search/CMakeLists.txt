raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Search")

raddle_compiler_library(RaddleSearch
  SOURCES
    Amounts.cpp
    ApplyLayout.cpp
    AxisSearch.cpp
    BlockProfile.cpp
    CostModel.cpp
    ExposeSequence.cpp
    ExposeSplits.cpp
    LayerMarks.cpp
    LayoutGraph.cpp
    MinSum.cpp
    ModelProfiles.cpp
    ParallelOptions.cpp
    RepeatedLayers.cpp
    Resharder.cpp
    Roles.cpp
    SearchLayout.cpp
    SearchRequest.cpp
    SmallerLayouts.cpp
    Ways.cpp
  LINK RaddleClusterFile RaddleDist RaddlePlan RaddleSimulate)
