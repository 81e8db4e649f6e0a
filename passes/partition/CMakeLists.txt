raddle_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Partition")

raddle_compiler_library(RaddlePartition
  SOURCES
    FormReduceScatter.cpp
    InsertCollectives.cpp
    LowerToRank.cpp
    Pipeline.cpp
    RouteTokens.cpp
    TokenRoute.cpp
    VerifySharding.cpp
  LINK RaddleDist RaddlePlan)
