raddle_tablegen(Enums.td
  Enums.h.inc "-gen-enum-decls"
  Enums.cpp.inc "-gen-enum-defs")
raddle_tablegen(Ops.td
  Dialect.h.inc "-gen-dialect-decls -dialect=plan"
  Dialect.cpp.inc "-gen-dialect-defs -dialect=plan"
  Ops.h.inc "-gen-op-decls"
  Ops.cpp.inc "-gen-op-defs")
raddle_tablegen(Steps.td
  Steps.h.inc "-gen-op-decls"
  Steps.cpp.inc "-gen-op-defs")

raddle_tablegen(Routines.td
  Routines.h.inc "-gen-op-decls"
  Routines.cpp.inc "-gen-op-defs")
raddle_tablegen(QuantizedOps.td
  QuantizedOps.h.inc "-gen-op-decls"
  QuantizedOps.cpp.inc "-gen-op-defs")

raddle_compiler_library(RaddlePlan
  SOURCES Ops.cpp QuantizedOps.cpp Routines.cpp Steps.cpp
  LINK RaddleGraph)
