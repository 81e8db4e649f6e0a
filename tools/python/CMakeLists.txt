# The package's compiled module. It goes to python/raddle/ in the build folder,
# where the package finds it if both are on PYTHONPATH.
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(nanobind 2 CONFIG QUIET HINTS ${Python_SITELIB}/nanobind/cmake)
endif()
if(NOT Python_FOUND OR NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The Python package needs Python 3.11, its headers and nanobind")
  endif()
  message(STATUS "Without Python 3.11 and nanobind, `raddle serve` and `raddle generate --prompt` are not built")
  return()
endif()

nanobind_add_module(RaddlePython NB_SUPPRESS_WARNINGS native/Engine.cpp native/Module.cpp native/Session.cpp)
target_link_libraries(RaddlePython PRIVATE RaddleC)
set_target_properties(RaddlePython PROPERTIES
  OUTPUT_NAME _native
  INSTALL_RPATH $ORIGIN/../../lib
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/raddle
)

if(SKBUILD)
  # A wheel puts libraddle in the environment's lib/, or in that of `pip install --target`.
  set_target_properties(RaddlePython PROPERTIES INSTALL_RPATH "$ORIGIN/../../..;$ORIGIN/../lib")
  install(TARGETS RaddlePython DESTINATION ${SKBUILD_PLATLIB_DIR}/raddle COMPONENT python)
  return()
endif()

# What an installed package's metadata says, so that torch.compile finds the backend by name.
set(metadata ${PROJECT_BINARY_DIR}/python/raddle-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA
  CONTENT "Metadata-Version: 2.1\nName: raddle\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
  CONTENT "[torch_dynamo_backends]\nraddle = raddle._torch.backend:compile_graph\n")
