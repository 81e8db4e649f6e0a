raddle_compiler_library(RaddlePasses
  SOURCES
    Registration.cpp
  LINK
    RaddlePlan
)
