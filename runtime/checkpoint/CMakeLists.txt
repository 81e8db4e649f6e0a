find_package(Threads REQUIRED)

add_library(RaddleCheckpoint STATIC
  Catalog.cpp
  Checkpoint.cpp
  Folder.cpp
  Manifest.cpp
  Piece.cpp
  ShardWriter.cpp
  Store.cpp
  StreamingCopy.cpp
  Tiling.cpp
)
set_source_files_properties(StreamingCopy.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(RaddleCheckpoint PUBLIC RaddleFormat Threads::Threads PRIVATE RaddleStorage nlohmann_json::nlohmann_json)
