find_package(GTest CONFIG REQUIRED)

add_executable(raddle-emulator-tests DriverTest.cpp NcclTest.cpp)
target_compile_options(raddle-emulator-tests PRIVATE -O0)
target_link_libraries(raddle-emulator-tests PRIVATE
  RaddleCudaEmulator RaddleCudaHeaders GTest::gmock_main)

if(RADDLE_BUILD_COMPILER)
  raddle_compiler_executable(raddle-emulated-kernel-tests
    SOURCES KernelTest.cpp
    LINK RaddleCudaEmulator RaddleCudaHeaders RaddlePasses GTest::gmock_main)
endif()
