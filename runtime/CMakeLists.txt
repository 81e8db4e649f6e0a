add_subdirectory(format)
add_subdirectory(cluster)
add_subdirectory(checkpoint)
add_subdirectory(data/zip)
add_subdirectory(job/store)
add_subdirectory(storage)
add_subdirectory(telemetry)

find_package(Threads REQUIRED)
find_package(ucx CONFIG REQUIRED GLOBAL)

add_library(RaddleRuntime STATIC
  comm/ChannelDepths.cpp
  comm/CollectiveCall.cpp
  comm/Communicator.cpp
  comm/Exchange.cpp
  comm/FlightRecorder.cpp
  comm/Group.cpp
  comm/Network.cpp
  comm/ProgressThread.cpp
  comm/Reduction.cpp
  data/ColumnarTable.cpp
  data/Dataset.cpp
  data/Integers.cpp
  data/Npy.cpp
  data/RowOrder.cpp
  data/Table.cpp
  data/TensorTable.cpp
  data/TokenTable.cpp
  device/ControlGroups.cpp
  device/CpuDevice.cpp
  device/HostCpu.cpp
  device/SharedLibrary.cpp
  device/ThreadPool.cpp
  exec/ArenaLayout.cpp
  exec/Binding.cpp
  exec/ControlSteps.cpp
  exec/Executor.cpp
  exec/Footprint.cpp
  exec/LateCommit.cpp
  exec/Plugins.cpp
  exec/StepRunner.cpp
  generate/Batch.cpp
  generate/CacheSize.cpp
  generate/Engine.cpp
  generate/PagePool.cpp
  generate/PlanModel.cpp
  generate/Sampler.cpp
  generate/Scheduler.cpp
  job/Backend.cpp
  job/Channel.cpp
  job/EventLog.cpp
  job/Layouts.cpp
  job/Mailbox.cpp
  job/Process.cpp
  job/RankState.cpp
  job/SaveCoordinator.cpp
  job/Session.cpp
  job/Siblings.cpp
  job/SpanMessages.cpp
  job/StepPorts.cpp
  job/StepSigner.cpp
  job/Supervisor.cpp
  job/SupervisorLink.cpp
  job/TrainOptions.cpp
  job/TrainingJob.cpp
  job/TrainingLink.cpp
  job/TrainingProtocol.cpp
  job/TrainingRank.cpp
  job/TrainingWorker.cpp
  job/WorkerGroup.cpp
  job/WorkerProcess.cpp
  job/node/Agent.cpp
  job/node/Crew.cpp
  job/node/Fleet.cpp
  job/node/Membership.cpp
  job/node/Node.cpp
  job/node/NodeSettings.cpp
  job/node/Roster.cpp
  job/node/RosterRecord.cpp
  job/node/SnapshotVault.cpp
  job/node/Socket.cpp
  job/node/Switchboard.cpp
  job/node/Term.cpp
  job/node/Wire.cpp
  job/node/WorkerPool.cpp
  job/recovery/Auditor.cpp
  job/recovery/MirrorRound.cpp
  job/recovery/Pacer.cpp
  job/recovery/Recovery.cpp
  job/recovery/SnapshotFile.cpp
  job/recovery/SnapshotKeeper.cpp
  job/recovery/SnapshotLayout.cpp
  job/recovery/SnapshotMap.cpp
  job/recovery/Stragglers.cpp
  job/recovery/Watchdog.cpp
)
# Four programs each hold a copy, and few files have a loop that takes time.
foreach(library RaddleCheckpoint RaddleCluster RaddleFormat RaddleRuntime RaddleStorage RaddleStore RaddleTelemetry)
  target_compile_options(${library} PRIVATE -Os -ffunction-sections)
endforeach()
set_source_files_properties(comm/Reduction.cpp data/Integers.cpp generate/Sampler.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_options(RaddleRuntime INTERFACE LINKER:--gc-sections $<$<STREQUAL:${CMAKE_LINKER_TYPE},LLD>:LINKER:--icf=safe>)
# A seed draws the same token whether or not the processor fuses multiplies and adds.
set_property(SOURCE generate/Sampler.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
target_compile_definitions(RaddleRuntime PUBLIC RADDLE_VERSION="${PROJECT_VERSION}")
target_link_libraries(RaddleRuntime PUBLIC RaddleCheckpoint RaddleCluster RaddleFormat RaddleStorage RaddleStore RaddleTelemetry)
target_link_libraries(RaddleRuntime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(RaddleRuntime PRIVATE nlohmann_json::nlohmann_json)

if(RADDLE_HAS_CUDA)
  target_sources(RaddleRuntime PRIVATE
    comm/NcclChannels.cpp
    comm/NcclCommunicator.cpp
    comm/NcclGroups.cpp
    device/cuda/CudaDevice.cpp
    device/cuda/Driver.cpp
    device/cuda/Gpu.cpp
    device/cuda/GraphQueue.cpp
    device/cuda/KernelModule.cpp
    device/cuda/Uploader.cpp
  )
  target_compile_definitions(RaddleRuntime PUBLIC RADDLE_HAS_CUDA)
  target_link_libraries(RaddleRuntime PUBLIC RaddleCudaHeaders RaddleCudaOps)
endif()

# Only workers link UCX, so a plan for one device never loads it.
add_library(RaddleUcx STATIC comm/UcxTransport.cpp)
target_link_libraries(RaddleUcx PRIVATE ucx::ucp ucx::ucs)

add_executable(raddle-worker job/WorkerMain.cpp)
target_link_libraries(raddle-worker PRIVATE RaddleRuntime RaddleUcx)

# libraddle, the C API.
add_library(RaddleC SHARED api/CApi.cpp api/Engine.cpp api/LastError.cpp api/Options.cpp api/Train.cpp)
target_include_directories(RaddleC PUBLIC include)
target_link_libraries(RaddleC PRIVATE RaddleRuntime)
target_link_options(RaddleC PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/Exports.map)
raddle_forbid_undefined(RaddleC)
set_target_properties(RaddleC PROPERTIES
  OUTPUT_NAME raddle
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/Exports.map
)
add_dependencies(RaddleC raddle-worker)
add_library(Raddle::Runtime ALIAS RaddleC)

if(RADDLE_HAS_CUDA)
  add_subdirectory(device/emulator)
endif()
