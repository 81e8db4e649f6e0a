# Runs at install time. It copies the libraries that `built_files` need into
# lib/raddle, and has the installed files look there and nowhere else.

set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")
cmake_path(ABSOLUTE_PATH prefix)
set(bundle "${prefix}/lib/raddle")

function(copy_stripped source target)
  cmake_path(GET target PARENT_PATH folder)
  file(MAKE_DIRECTORY "${folder}")
  execute_process(COMMAND "${strip}" -o "${target}" "${source}" COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${built_files}
  RESOLVED_DEPENDENCIES_VAR libraries
  CONFLICTING_DEPENDENCIES_PREFIX conflicts
  POST_EXCLUDE_REGEXES "^/(usr/)?lib(32|64)?/")
foreach(name ${conflicts_FILENAMES})
  list(GET conflicts_${name} 0 library)
  list(APPEND libraries "${library}")
endforeach()
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  copy_stripped("${library}" "${bundle}/${name}")
endforeach()

# UCX opens its transports by itself. This one copies between processes.
cmake_path(REPLACE_FILENAME ucx_library ucx/libuct_cma.so.0 OUTPUT_VARIABLE transport)
if(libraries MATCHES "/libucs" AND EXISTS "${transport}")
  copy_stripped("${transport}" "${bundle}/ucx/libuct_cma.so.0")
endif()

foreach(file ${built_files})
  string(REGEX MATCH "(bin|lib)/[^/]+$" place "${file}")
  copy_stripped("${file}" "${prefix}/${place}")
  # A toolchain may have added its own folder.
  file(RPATH_SET FILE "${prefix}/${place}" NEW_RPATH "$ORIGIN/../lib/raddle")
endforeach()
