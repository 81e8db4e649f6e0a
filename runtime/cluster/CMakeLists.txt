add_library(RaddleCluster STATIC
  Trace.cpp
)
target_link_libraries(RaddleCluster PUBLIC RaddleFormat PRIVATE nlohmann_json::nlohmann_json)
