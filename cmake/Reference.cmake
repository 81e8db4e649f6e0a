# The target `reference` writes the op and pass references into docs/reference.

set(reference_folder ${PROJECT_SOURCE_DIR}/docs/reference)
add_custom_target(reference COMMENT "Wrote docs/reference")
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mlir_includes)

# raddle_reference(page.md File.td FLAG...)
function(raddle_reference page source)
  add_custom_command(TARGET reference POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory ${reference_folder}
    COMMAND mlir-tblgen ${ARGN} -I${PROJECT_SOURCE_DIR} ${mlir_includes}
            ${PROJECT_SOURCE_DIR}/${source} -o ${reference_folder}/${page})
endfunction()

file(GLOB sources RELATIVE ${PROJECT_SOURCE_DIR} dialects/*/Ops.td passes/*/Passes.td)
foreach(source ${sources})
  cmake_path(GET source PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  if(source MATCHES "^dialects/")
    raddle_reference(${name}-dialect.md ${source} -gen-dialect-doc -dialect=${name})
  else()
    raddle_reference(${name}-passes.md ${source} -gen-pass-doc)
  endif()
endforeach()
raddle_reference(plan-steps.md dialects/plan/Steps.td -gen-op-doc)
