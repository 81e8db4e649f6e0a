find_package(CLI11 CONFIG REQUIRED)

raddle_compiler_executable(raddle-translate
  SOURCES
    CommandLine.cpp
    Diagnostics.cpp
    FewerDevices.cpp
    Main.cpp
    ModelCheck.cpp
    ModelFiles.cpp
    ModelSource.cpp
    PlanCharts.cpp
    PlanGoodput.cpp
    PlanPage.cpp
    PlanReport.cpp
    PlanTrace.cpp
    Printing.cpp
    Settings.cpp
  LINK CLI11::CLI11 RaddleEmit RaddleFrontend RaddlePasses RaddleStorage)
set_property(SOURCE CommandLine.cpp PROPERTY COMPILE_DEFINITIONS RADDLE_VERSION="${PROJECT_VERSION}")
