raddle_tablegen(Interface.td
  Interface.h.inc "-gen-op-interface-decls"
  Interface.cpp.inc "-gen-op-interface-defs")

raddle_compiler_library(RaddleGradients
  SOURCES
    Adjoints.cpp
    Composites.cpp
    Elementwise.cpp
    Foreign.cpp
    GradientSum.cpp
    Indexing.cpp
    Reductions.cpp
    Views.cpp
  LINK RaddleGraph)
