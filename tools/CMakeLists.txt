add_subdirectory(raddle)
if(RADDLE_BUILD_COMPILER)
  add_subdirectory(raddle-opt)
endif()
