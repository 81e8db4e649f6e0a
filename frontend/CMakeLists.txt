add_subdirectory(common)
add_subdirectory(extension)
add_subdirectory(onnx)
add_subdirectory(torch)

raddle_compiler_library(RaddleFrontend
  SOURCES AttachedFiles.cpp Import.cpp
  LINK RaddleFrontendOnnx RaddleFrontendTorch)
