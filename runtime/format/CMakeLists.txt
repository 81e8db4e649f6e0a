find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(nlohmann_json CONFIG REQUIRED GLOBAL)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/Plan.pb.h ${CMAKE_CURRENT_BINARY_DIR}/Plan.pb.cc)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Plan.proto
  DEPENDS Plan.proto
)

# Users of this library include the generated "runtime/format/Plan.pb.h".
add_library(RaddleFormat STATIC
  Checksum.cpp
  ElementType.cpp
  FileDescriptor.cpp
  GenerationValidator.cpp
  JsonLimits.cpp
  Manifest.cpp
  ManifestValidator.cpp
  Mapping.cpp
  OutputFile.cpp
  PlanFile.cpp
  PlanWriter.cpp
  ProgramValidator.cpp
  Quantization.cpp
  Recipe.cpp
  Safetensors.cpp
  Sizes.cpp
  SmallerLayouts.cpp
  StridedCopy.cpp
  StridedTensor.cpp
  Tensor.cpp
  VariableBox.cpp
  WeightFiles.cpp
  WeightRecipe.cpp
  ${generated}
)
set_source_files_properties(Checksum.cpp Quantization.cpp Recipe.cpp Sizes.cpp StridedCopy.cpp StridedTensor.cpp
  PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(RaddleFormat SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(RaddleFormat PUBLIC protobuf::libprotobuf-lite PRIVATE nlohmann_json::nlohmann_json)
