add_library(RaddleTelemetry STATIC
  ClockGuard.cpp
  Governor.cpp
  Ledger.cpp
  Metrics.cpp
  Monitor.cpp
  NvmlSensors.cpp
  RankMeter.cpp
  SysfsSensors.cpp
)
target_link_libraries(RaddleTelemetry PUBLIC RaddleFormat PRIVATE RaddleRuntime nlohmann_json::nlohmann_json)

add_executable(raddle-clock-guard GuardMain.cpp)
target_link_libraries(raddle-clock-guard PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(RaddleTelemetry raddle-clock-guard)

# Only a job that is accounted for loads this.
find_package(SQLite3 QUIET)
if(NOT SQLite3_FOUND)
  message(STATUS "Without SQLite, accounting is not built")
  return()
endif()
add_library(RaddleLedger SHARED SqliteLedger.cpp)
target_compile_definitions(RaddleLedger PRIVATE RADDLE_VERSION="${PROJECT_VERSION}")
target_compile_options(RaddleLedger PRIVATE -O0)
target_include_directories(RaddleLedger SYSTEM PRIVATE ${SQLite3_INCLUDE_DIRS})
target_link_libraries(RaddleLedger PRIVATE ${SQLite3_LIBRARIES})
raddle_forbid_undefined(RaddleLedger)
set_target_properties(RaddleLedger PROPERTIES OUTPUT_NAME raddle-ledger CXX_VISIBILITY_PRESET hidden)
add_dependencies(RaddleTelemetry RaddleLedger)
