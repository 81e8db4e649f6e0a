find_package(GTest REQUIRED CONFIG)

raddle_compiler_executable(raddle-compiler-tests
  SOURCES
    ArenaTest.cpp
    CallOrderTest.cpp
    EveryOpTest.cpp
    Interpreter.cpp
    MinSumTest.cpp
    OpCases.cpp
    ParallelOptionsTest.cpp
    RepeatedLayersTest.cpp
    ShapeSolverTest.cpp
    SizeTest.cpp
  LINK
    RaddleAutodiff
    RaddleFrontendCommon
    RaddlePartition
    RaddleRaise
    RaddleSchedule
    RaddleSearch
    GTest::gtest_main)
