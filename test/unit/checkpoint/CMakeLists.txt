find_package(GTest CONFIG REQUIRED)

add_executable(raddle-checkpoint-tests CommandTest.cpp FaultTest.cpp FolderTest.cpp LayoutTest.cpp TestJob.cpp)
# The tests' own code takes longer to optimise than to run.
target_compile_options(raddle-checkpoint-tests PRIVATE -O0)
target_compile_definitions(raddle-checkpoint-tests PRIVATE RADDLE_PROGRAM="$<TARGET_FILE:raddle>")
target_link_libraries(raddle-checkpoint-tests PRIVATE RaddleCheckpoint GTest::gmock_main nlohmann_json::nlohmann_json)
add_dependencies(raddle-checkpoint-tests raddle)
