raddle_tablegen(Base.td
  Dialect.h.inc "-gen-dialect-decls"
  Dialect.cpp.inc "-gen-dialect-defs"
  Attributes.h.inc "-gen-attrdef-decls"
  Attributes.cpp.inc "-gen-attrdef-defs"
  Types.h.inc "-gen-typedef-decls"
  Types.cpp.inc "-gen-typedef-defs")
raddle_tablegen(Interfaces.td
  Interfaces.h.inc "-gen-op-interface-decls"
  Interfaces.cpp.inc "-gen-op-interface-defs")
raddle_tablegen(Ops.td
  Enums.h.inc "-gen-enum-decls"
  Enums.cpp.inc "-gen-enum-defs"
  Ops.h.inc "-gen-op-decls"
  Ops.cpp.inc "-gen-op-defs")

raddle_tablegen(CacheOps.td
  CacheOps.h.inc "-gen-op-decls"
  CacheOps.cpp.inc "-gen-op-defs")
raddle_tablegen(ControlOps.td
  ControlOps.h.inc "-gen-op-decls"
  ControlOps.cpp.inc "-gen-op-defs")
raddle_tablegen(ForeignOps.td
  ForeignEnums.h.inc "-gen-enum-decls"
  ForeignEnums.cpp.inc "-gen-enum-defs"
  ForeignOps.h.inc "-gen-op-decls"
  ForeignOps.cpp.inc "-gen-op-defs")
raddle_tablegen(Generation.td
  Generation.h.inc "-gen-op-decls"
  Generation.cpp.inc "-gen-op-defs")
raddle_tablegen(RoutingOps.td
  RoutingOps.h.inc "-gen-op-decls"
  RoutingOps.cpp.inc "-gen-op-defs")
raddle_tablegen(TrainingOps.td
  TrainingOps.h.inc "-gen-op-decls"
  TrainingOps.cpp.inc "-gen-op-defs")

raddle_compiler_library(RaddleGraph SOURCES
  Builder.cpp
  CacheOps.cpp
  CompositeOps.cpp
  ControlOps.cpp
  Convolution.cpp
  Dialect.cpp
  ElementwiseOps.cpp
  ForeignOps.cpp
  Generation.cpp
  IndexingOps.cpp
  Location.cpp
  Polynomial.cpp
  Positions.cpp
  ReductionOps.cpp
  RoutingOps.cpp
  Rows.cpp
  Signature.cpp
  Size.cpp
  SizeAllowance.cpp
  SizeBounds.cpp
  SizeDivision.cpp
  SizeSyntax.cpp
  SourceOps.cpp
  TensorType.cpp
  Training.cpp
  TrainingOps.cpp
  ViewBuilder.cpp
  ViewIndex.cpp
  ViewOps.cpp)

add_subdirectory(gradients)
