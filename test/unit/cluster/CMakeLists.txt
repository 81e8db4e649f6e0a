find_package(GTest CONFIG REQUIRED)

add_executable(raddle-cluster-tests AvailabilityTest.cpp ClusterFileTest.cpp QuantityTest.cpp)
# The tests' own code takes longer to optimise than to run.
target_compile_options(raddle-cluster-tests PRIVATE -O0)
target_compile_definitions(raddle-cluster-tests PRIVATE RADDLE_EXAMPLES="${PROJECT_SOURCE_DIR}/examples")
target_link_libraries(raddle-cluster-tests PRIVATE RaddleClusterFile GTest::gmock_main)
