find_package(GTest CONFIG REQUIRED)

add_executable(raddle-generate-tests EngineTest.cpp FakeModel.cpp SamplerTest.cpp)
# The tests' own code takes longer to optimise than to run.
target_compile_options(raddle-generate-tests PRIVATE -O0)
target_link_libraries(raddle-generate-tests PRIVATE RaddleRuntime GTest::gmock_main)
