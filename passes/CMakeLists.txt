add_subdirectory(search)
add_subdirectory(partition)
add_subdirectory(fuse)
add_subdirectory(codegen)

raddle_compiler_library(RaddlePasses
  SOURCES
    Registration.cpp
  LINK
    RaddlePartition
    RaddleCodegen
    RaddleFuse
    RaddlePlan
    RaddleSearch
)
