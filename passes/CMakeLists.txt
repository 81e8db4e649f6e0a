add_subdirectory(search)
add_subdirectory(partition)

raddle_compiler_library(RaddlePasses
  SOURCES
    Registration.cpp
  LINK
    RaddlePartition
    RaddlePlan
    RaddleSearch
)
