# The target `reference` writes the op and pass references into docs/reference.

set(reference_folder ${PROJECT_SOURCE_DIR}/docs/reference)
add_custom_target(reference COMMENT "Wrote docs/reference")
list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE mlir_includes)

# raddle_reference(folder page.md FLAG...) documents every .td file under the folder.
function(raddle_reference folder page)
  file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.td)
  if(NOT sources)
    return()
  endif()
  list(TRANSFORM sources REPLACE "^.+$" "include \"\\0\"" OUTPUT_VARIABLE includes)
  # Most files have no include guard, so those that another includes are not named again.
  foreach(source ${sources})
    file(STRINGS ${PROJECT_SOURCE_DIR}/${source} included REGEX "^include ")
    list(REMOVE_ITEM includes ${included})
  endforeach()
  list(JOIN includes "\n" text)
  set(whole ${PROJECT_BINARY_DIR}/reference-sources/${page}.td)
  file(WRITE ${whole} "${text}\n")
  add_custom_command(TARGET reference POST_BUILD
    COMMAND ${CMAKE_COMMAND} -E make_directory ${reference_folder}
    COMMAND mlir-tblgen ${ARGN} -I${PROJECT_SOURCE_DIR} ${mlir_includes}
            ${whole} -o ${reference_folder}/${page})
endfunction()

file(GLOB folders dialects/* passes/*)
foreach(folder ${folders})
  cmake_path(GET folder FILENAME name)
  if(folder MATCHES "/dialects/[^/]+$")
    raddle_reference(${folder} ${name}-dialect.md -gen-dialect-doc -dialect=${name})
  else()
    raddle_reference(${folder} ${name}-passes.md -gen-pass-doc)
  endif()
endforeach()
