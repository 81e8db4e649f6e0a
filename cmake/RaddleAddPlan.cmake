# raddle_add_plan(TARGET MODEL file [OUTPUT file] [WEIGHTS path] [OPTIONS option...] [DEPENDS file-or-target...])
#
# Adds a target that translates the model whenever it, a file that it refers to, or
# the compiler has changed. The plan is TARGET.plan in the build folder unless OUTPUT
# is given, and its path is the target's property RADDLE_PLAN. OPTIONS are those of
# `raddle translate`, and their relative paths start from the source folder.
function(raddle_add_plan target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;OUTPUT;WEIGHTS" "OPTIONS;DEPENDS")
  if(NOT TARGET Raddle::translate)
    message(FATAL_ERROR "raddle_add_plan needs Raddle's compiler package, and this is only its runtime")
  endif()
  if(NOT DEFINED arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "use raddle_add_plan(${target} MODEL file [OUTPUT file] [WEIGHTS path] [OPTIONS ...] [DEPENDS ...])")
  endif()
  if(NOT DEFINED arg_OUTPUT)
    set(arg_OUTPUT ${target}.plan)
  endif()
  get_filename_component(plan "${arg_OUTPUT}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  get_filename_component(model "${arg_MODEL}" ABSOLUTE)
  if(DEFINED arg_WEIGHTS)
    list(APPEND arg_OPTIONS --weights "${arg_WEIGHTS}")
  endif()
  get_filename_component(folder "${plan}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")

  add_custom_command(OUTPUT "${plan}"
    COMMAND Raddle::translate "${model}" -o "${plan}" --depfile "${plan}.d" ${arg_OPTIONS}
    DEPENDS "${model}" Raddle::translate ${arg_DEPENDS}
    DEPFILE "${plan}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Translating ${arg_MODEL}"
    VERBATIM)
  add_custom_target(${target} ALL DEPENDS "${plan}")
  set_target_properties(${target} PROPERTIES RADDLE_PLAN "${plan}")
endfunction()
