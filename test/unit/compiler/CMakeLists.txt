find_package(GTest REQUIRED CONFIG)

raddle_compiler_executable(raddle-compiler-tests
  SOURCES
    ArenaTest.cpp
    MinSumTest.cpp
    ParallelOptionsTest.cpp
    RepeatedLayersTest.cpp
    ShapeSolverTest.cpp
    SizeTest.cpp
  LINK RaddleFrontendCommon RaddleSchedule RaddleSearch GTest::gtest_main)
