raddle_tablegen(Base.td
  Dialect.h.inc "-gen-dialect-decls -dialect=dist"
  Dialect.cpp.inc "-gen-dialect-defs -dialect=dist"
  Attributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=dist"
  Attributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=dist")
raddle_tablegen(Ops.td Ops.h.inc -gen-op-decls Ops.cpp.inc -gen-op-defs)

raddle_compiler_library(RaddleDist
  SOURCES Layout.cpp Mesh.cpp Ops.cpp
  LINK RaddleGraph)
