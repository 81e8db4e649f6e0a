find_package(GTest REQUIRED CONFIG)

raddle_compiler_executable(raddle-compiler-tests
  SOURCES
    MinSumTest.cpp
    ParallelOptionsTest.cpp
    RepeatedLayersTest.cpp
    SizeTest.cpp
  LINK RaddleSearch GTest::gtest_main)
