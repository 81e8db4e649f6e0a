find_package(GTest CONFIG REQUIRED)

add_library(RaddleFakeNvml MODULE FakeNvml.cpp)

add_executable(raddle-operations-tests PolicyTest.cpp SensorsTest.cpp StorageTest.cpp)
# The tests' own code takes longer to optimise than to run.
target_compile_options(raddle-operations-tests PRIVATE -O0)
target_compile_definitions(raddle-operations-tests PRIVATE FAKE_NVML_LIBRARY="$<TARGET_FILE:RaddleFakeNvml>")
target_link_libraries(raddle-operations-tests PRIVATE RaddleRuntime GTest::gmock_main)
add_dependencies(raddle-operations-tests RaddleFakeNvml)
