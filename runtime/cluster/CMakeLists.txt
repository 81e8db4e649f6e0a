add_library(RaddleCluster STATIC
  Availability.cpp
  Cluster.cpp
  Power.cpp
  Presets.cpp
  Software.cpp
  Trace.cpp
)
target_link_libraries(RaddleCluster PUBLIC RaddleFormat PRIVATE nlohmann_json::nlohmann_json)

# Only what plans reads these files, so what runs a plan needs no YAML library.
if(RADDLE_BUILD_COMPILER)
  find_package(yaml-cpp CONFIG REQUIRED GLOBAL)
  add_library(RaddleClusterFile STATIC ClusterFile.cpp Quantity.cpp YamlEntry.cpp)
  target_compile_options(RaddleClusterFile PRIVATE -O0)
  target_link_libraries(RaddleClusterFile PUBLIC RaddleCluster PRIVATE yaml-cpp::yaml-cpp)
endif()
