raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Decode")

raddle_compiler_library(RaddleDecode
  SOURCES
    BindPrompt.cpp
    Demands.cpp
    DeriveStep.cpp
    ElementReader.cpp
    Interval.cpp
    Masks.cpp
    Passes.cpp
    Picks.cpp
    Prompt.cpp
    Table.cpp
  LINK RaddleDist RaddleRaise)
