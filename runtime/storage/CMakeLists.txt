add_library(RaddleStorage STATIC
  Cache.cpp
  File.cpp
  LocalFileSystem.cpp
  Mounts.cpp
  Plugin.cpp
  Storage.cpp
  Tiering.cpp
  Transfer.cpp
)
target_compile_definitions(RaddleStorage PRIVATE RADDLE_VERSION="${PROJECT_VERSION}")
# The runtime knows where its plug-ins are installed.
target_link_libraries(RaddleStorage PUBLIC RaddleFormat PRIVATE RaddleRuntime)

# Only a URI, a mount file or a Parquet or Arrow data set loads this.
find_package(Arrow CONFIG QUIET)
find_package(Parquet CONFIG QUIET)
find_package(yaml-cpp CONFIG QUIET GLOBAL)
if(NOT Arrow_FOUND OR NOT Parquet_FOUND OR NOT yaml-cpp_FOUND)
  message(STATUS "Without Arrow, Parquet and yaml-cpp, object stores, mounts and Parquet data are not built")
  return()
endif()
add_library(RaddleArrow SHARED
  arrow/Columns.cpp arrow/Exports.cpp arrow/MountFile.cpp arrow/ObjectStores.cpp
  ../cluster/Quantity.cpp ../cluster/YamlEntry.cpp)
target_compile_definitions(RaddleArrow PRIVATE RADDLE_VERSION="${PROJECT_VERSION}")
target_compile_options(RaddleArrow PRIVATE -O1)
target_link_libraries(RaddleArrow PRIVATE Arrow::arrow_shared Parquet::parquet_shared yaml-cpp::yaml-cpp)
raddle_forbid_undefined(RaddleArrow)
set_target_properties(RaddleArrow PROPERTIES OUTPUT_NAME raddle-arrow CXX_VISIBILITY_PRESET hidden)
add_dependencies(RaddleStorage RaddleArrow)
