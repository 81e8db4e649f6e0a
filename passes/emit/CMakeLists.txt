raddle_compiler_library(RaddleEmit
  SOURCES Attachments.cpp Code.cpp Interface.cpp Invocation.cpp LibraryCall.cpp PlanFile.cpp Plugins.cpp
          Program.cpp Steps.cpp SizeTable.cpp Weights.cpp Work.cpp
  LINK RaddleCodegen RaddleDist RaddleFormat RaddleFuse RaddlePlan RaddleStage)
target_link_libraries(RaddleEmit PRIVATE nlohmann_json::nlohmann_json)
set_property(SOURCE PlanFile.cpp PROPERTY COMPILE_DEFINITIONS RADDLE_VERSION="${PROJECT_VERSION}")
