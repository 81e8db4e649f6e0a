add_library(RaddleCluster STATIC
  Cluster.cpp
  Presets.cpp
  Software.cpp
  Trace.cpp
)
target_link_libraries(RaddleCluster PUBLIC RaddleFormat PRIVATE nlohmann_json::nlohmann_json)
