# A PyTorch extension, built as its author would. docs/migration.md takes it to a plan.
cmake_minimum_required(VERSION 3.24)
project(gated CXX)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Torch REQUIRED)
add_library(gated MODULE Operators.cpp)
target_link_libraries(gated PRIVATE torch)

option(WITH_CUDA "Build the CUDA kernels too" OFF)
if(WITH_CUDA)
  enable_language(CUDA)
  target_sources(gated PRIVATE Kernels.cu)
endif()
