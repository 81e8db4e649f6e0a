raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Raise")

raddle_compiler_library(RaddleRaise
  SOURCES
    Decompose.cpp
    DimGroups.cpp
    RaisePipeline.cpp
    Recognize.cpp
    Rules.cpp
    SetPrecision.cpp
    Simplify.cpp
    recognize/Activations.cpp
    recognize/Attention.cpp
    recognize/AttentionOperands.cpp
    recognize/Experts.cpp
    recognize/Matchers.cpp
    recognize/Normalization.cpp
    recognize/Rotary.cpp
    recognize/Scores.cpp
    simplify/AffineTensor.cpp
    simplify/Algebra.cpp
    simplify/Broadcasts.cpp
    simplify/Constants.cpp
    simplify/FlattenedRows.cpp
    simplify/IndexRange.cpp
    simplify/Matmuls.cpp
    simplify/Number.cpp
    simplify/Positions.cpp
    simplify/Projections.cpp
    simplify/Sinking.cpp
    simplify/Views.cpp
  LINK RaddleGraph)
