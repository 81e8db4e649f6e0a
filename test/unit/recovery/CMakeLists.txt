find_package(GTest CONFIG REQUIRED)

add_executable(raddle-recovery-tests
  DiagnosisTest.cpp
  NodeTest.cpp
  PacerTest.cpp
  RecoveryTest.cpp
  RosterTest.cpp
  SnapshotTest.cpp
)
# The tests' own code takes longer to optimise than to run.
target_compile_options(raddle-recovery-tests PRIVATE -O0)
target_link_libraries(raddle-recovery-tests PRIVATE RaddleRuntime GTest::gmock_main)
