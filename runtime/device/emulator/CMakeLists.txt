add_library(RaddleCudaEmulator SHARED
  AccessChecker.cpp
  CublasLt.cpp
  Cudnn.cpp
  CudnnGraph.cpp
  CudnnOperation.cpp
  DenseMath.cpp
  Driver.cpp
  Fiber.cpp
  Graph.cpp
  Grid.cpp
  Memory.cpp
  Module.cpp
  Nccl.cpp
  Peers.cpp
  Stream.cpp
  WorkGraph.cpp
)
target_link_libraries(RaddleCudaEmulator PRIVATE RaddleRuntime RaddleCudaHeaders)
target_link_options(RaddleCudaEmulator PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
raddle_forbid_undefined(RaddleCudaEmulator)
set_target_properties(RaddleCudaEmulator PROPERTIES
  OUTPUT_NAME raddle-cuda-emulator
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map
)
