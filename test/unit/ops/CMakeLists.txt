find_package(GTest CONFIG REQUIRED)

add_executable(raddle-ops-tests CudnnTest.cpp MatmulTest.cpp VendorTest.cpp)
target_compile_definitions(raddle-ops-tests PRIVATE RADDLE_CUDA_ROOT="${RADDLE_cuda_INCLUDE_DIR}/..")
target_compile_options(raddle-ops-tests PRIVATE -O0)
target_link_libraries(raddle-ops-tests PRIVATE
  RaddleCudaOps RaddleCudaEmulator GTest::gmock_main ${CMAKE_DL_LIBS})
