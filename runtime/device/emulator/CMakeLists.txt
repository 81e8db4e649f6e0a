add_library(RaddleCudaEmulator SHARED
  Stream.h
)
target_link_libraries(RaddleCudaEmulator PRIVATE RaddleRuntime RaddleCudaHeaders)
target_link_options(RaddleCudaEmulator PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Exports.map LINKER:--gc-sections)
set_target_properties(RaddleCudaEmulator PROPERTIES
  OUTPUT_NAME raddle-cuda-emulator
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map
)

install(TARGETS RaddleCudaEmulator)
