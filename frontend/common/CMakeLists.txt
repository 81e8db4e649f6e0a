raddle_compiler_library(RaddleFrontendCommon
  SOURCES
    Attention.cpp
    Einsum.cpp
    Indexing.cpp
    ModelBuilder.cpp
    Normalization.cpp
    Patterns.cpp
    Pointwise.cpp
    Pooling.cpp
    Reductions.cpp
    ShapeFacts.cpp
    ShapeSolver.cpp
    ShapeSymbols.cpp
    Slicing.cpp
    UnsupportedOperators.cpp
  LINK RaddleGraph)
