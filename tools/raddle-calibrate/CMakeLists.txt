add_executable(raddle-calibrate Calibration.cpp Main.cpp Probe.cpp)
target_compile_options(raddle-calibrate PRIVATE -O0)
target_link_libraries(raddle-calibrate PRIVATE RaddleClusterFile RaddleRuntime RaddleSimulate)
add_dependencies(raddle-calibrate raddle-translate raddle-worker)
