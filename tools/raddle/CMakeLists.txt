find_package(CLI11 CONFIG REQUIRED)

add_executable(raddle
  Ceilings.cpp
  Checkpoint.cpp
  Data.cpp
  Examples.cpp
  Generate.cpp
  InputFile.cpp
  Inspect.cpp
  JobCommands.cpp
  Jobs.cpp
  Main.cpp
  Profile.cpp
  ProgressBar.cpp
  Prompts.cpp
  Python.cpp
  Run.cpp
  Train.cpp
  doctor/Disk.cpp
  doctor/Doctor.cpp
  doctor/Gpus.cpp
  doctor/Host.cpp
  doctor/Links.cpp
  doctor/Probes.cpp
  doctor/Report.cpp
  launch/Agents.cpp
  launch/Kubernetes.cpp
  launch/Launch.cpp
  launch/Slurm.cpp
)
# No time is spent in this code.
target_compile_options(raddle PRIVATE -Oz)
set_source_files_properties(Ceilings.cpp PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast")
target_link_libraries(raddle PRIVATE RaddleRuntime CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(raddle raddle-probe raddle-worker)
if(TARGET RaddleZip)
  add_dependencies(raddle RaddleZip)
endif()
