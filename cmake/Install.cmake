# What `cmake --install` and CPack give. There are three components:
#   runtime   runs, generates and trains plans
#   compiler  all that, and what makes plans
#   plugins   what the runtime loads on first use, for either of the others

option(RADDLE_BUNDLE_LIBRARIES "Install the libraries that Raddle needs, so that it runs anywhere" ON)

include(CMakePackageConfigHelpers)
set(cmake_folder lib/cmake/Raddle)
configure_package_config_file(cmake/RaddleConfig.cmake.in package/RaddleConfig.cmake
  INSTALL_DESTINATION ${cmake_folder})
write_basic_package_version_file(package/RaddleConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/raddle.pc.in package/raddle.pc @ONLY)
get_target_property(ucx_library ucx::ucs LOCATION)

# Installs those of the targets that this build has.
function(raddle_install component)
  set(files)
  foreach(target ${ARGN})
    if(TARGET ${target})
      install(TARGETS ${target} COMPONENT ${component} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
      list(APPEND files $<TARGET_FILE:${target}>)
    endif()
  endforeach()
  if(RADDLE_BUNDLE_LIBRARIES)
    install(CODE "
      set(built_files \"${files}\")
      set(ucx_library \"${ucx_library}\")
      set(strip \"${CMAKE_STRIP}\")
      set(CMAKE_OBJDUMP \"${CMAKE_OBJDUMP}\")
      include(\"${PROJECT_SOURCE_DIR}/cmake/Bundle.cmake\")" COMPONENT ${component})
  endif()
endfunction()

function(raddle_install_with_runtime component)
  raddle_install(${component} raddle raddle-worker raddle-probe raddle-clock-guard RaddleC ${ARGN})
  install(DIRECTORY runtime/include/raddle DESTINATION include COMPONENT ${component})
  install(FILES ${PROJECT_BINARY_DIR}/package/RaddleConfig.cmake
                ${PROJECT_BINARY_DIR}/package/RaddleConfigVersion.cmake cmake/RaddleAddPlan.cmake
    DESTINATION ${cmake_folder} COMPONENT ${component})
  install(FILES ${PROJECT_BINARY_DIR}/package/raddle.pc DESTINATION lib/pkgconfig COMPONENT ${component})
  install(FILES tools/raddle/completion.bash DESTINATION share/bash-completion/completions
    RENAME raddle COMPONENT ${component})
  install(FILES LICENSE DESTINATION share/doc/raddle COMPONENT ${component})
endfunction()

raddle_install_with_runtime(runtime)
raddle_install(plugins RaddleArrow RaddleEtcd RaddleLedger RaddleZip RaddleCudaEmulator RaddleEmulatedProbe)

if(RADDLE_BUILD_COMPILER)
  raddle_install_with_runtime(compiler raddle-translate raddle-opt raddle-migrate raddle-calibrate)
  # For pass plug-ins.
  install(DIRECTORY dialects ${PROJECT_BINARY_DIR}/dialects DESTINATION include/raddle-compiler COMPONENT compiler
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN CMakeFiles EXCLUDE)
  if(RADDLE_BUNDLE_LIBRARIES)
    # `raddle migrate` finds Clang's own headers beside its library.
    install(DIRECTORY ${LLVM_LIBRARY_DIR}/clang/${LLVM_VERSION_MAJOR}/include
      DESTINATION lib/raddle/clang/${LLVM_VERSION_MAJOR} COMPONENT compiler)
  endif()
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME raddle-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
