find_package(GTest CONFIG REQUIRED)

add_executable(raddle-store-tests EtcdServer.cpp EtcdTest.cpp StoreTest.cpp)
# The tests' own code takes longer to optimise than to run.
target_compile_options(raddle-store-tests PRIVATE -O0)
target_link_libraries(raddle-store-tests PRIVATE RaddleRuntime GTest::gmock_main)
