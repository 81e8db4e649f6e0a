find_package(GTest REQUIRED CONFIG)

add_executable(raddle-simulator-tests
  ClusterTest.cpp
  DeviceLadderTest.cpp
  SearchTest.cpp
  SimulatorTest.cpp
)
target_compile_options(raddle-simulator-tests PRIVATE -O1)
target_link_libraries(raddle-simulator-tests PRIVATE RaddleSimulate GTest::gtest_main)
