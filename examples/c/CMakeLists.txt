# With an installed Raddle: cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX [-DMODEL=model.onnx]
cmake_minimum_required(VERSION 3.20)
project(RaddleExamples LANGUAGES C)
if(NOT TARGET Raddle::Runtime)
  find_package(Raddle REQUIRED)
endif()

add_executable(raddle-c-example RunPlan.c)
target_link_libraries(raddle-c-example PRIVATE Raddle::Runtime)

add_executable(raddle-c-generate-example Generate.c)
target_link_libraries(raddle-c-generate-example PRIVATE Raddle::Runtime)

if(MODEL)
  raddle_add_plan(model MODEL "${MODEL}")
endif()
