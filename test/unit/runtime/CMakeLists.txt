find_package(GTest CONFIG REQUIRED)

# Stands in for generated code, which names no library that it depends on.
add_library(RaddleTestKernels MODULE TestKernels.cpp)
target_link_options(RaddleTestKernels PRIVATE -nostdlib)

add_library(RaddleTestPlugin MODULE TestPlugin.cpp)
target_include_directories(RaddleTestPlugin PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
target_compile_options(RaddleTestPlugin PRIVATE -O0)

add_executable(raddle-runtime-tests
  AllocationCount.cpp
  CApiClient.c
  CApiTest.cpp
  CommandTest.cpp
  CommunicatorTest.cpp
  ControlGroupsTest.cpp
  ControlStepsTest.cpp
  DataTest.cpp
  DeviceTest.cpp
  EpochTest.cpp
  ExecutorTest.cpp
  FlightRecorderTest.cpp
  GenerationTest.cpp
  HalfTest.cpp
  LateCommitTest.cpp
  OutputFileTest.cpp
  PlanFileTest.cpp
  RecipeTest.cpp
  SafetensorsTest.cpp
  SessionTest.cpp
  SizesTest.cpp
  SmallerLayoutsTest.cpp
  TestPlan.cpp
  TrainOptionsTest.cpp
  TrainingJobTest.cpp
  WeightlessTest.cpp
  WorkerTest.cpp
)
# The tests' own code takes longer to optimise than to run.
target_compile_options(raddle-runtime-tests PRIVATE -O0)
target_link_libraries(raddle-runtime-tests PRIVATE
  RaddleC RaddleRuntime RaddleUcx ucx::ucs GTest::gmock_main nlohmann_json::nlohmann_json)
add_dependencies(raddle-runtime-tests RaddleTestKernels RaddleTestPlugin raddle raddle-c-example)
if(RADDLE_HAS_CUDA)
  target_sources(raddle-runtime-tests PRIVATE CudaDeviceTest.cpp)
  add_dependencies(raddle-runtime-tests RaddleCudaEmulator)
endif()
