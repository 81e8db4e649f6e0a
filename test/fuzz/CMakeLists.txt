# Every build compiles the targets, and one with AddressSanitizer links them.
function(raddle_fuzzer name objects)
  if(RADDLE_SANITIZE STREQUAL address)
    add_executable(${name} EXCLUDE_FROM_ALL)
    target_link_libraries(${name} PRIVATE ${objects} RaddleFuzzMain)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

add_library(RaddleFuzzMain OBJECT Main.cpp)
target_link_libraries(RaddleFuzzMain PUBLIC RaddleFormat)

add_library(RaddleRuntimeTargets OBJECT RuntimeTargets.cpp ../../runtime/storage/arrow/MountFile.cpp)
target_compile_options(RaddleRuntimeTargets PRIVATE -O0)
target_link_libraries(RaddleRuntimeTargets PUBLIC RaddleClusterFile RaddleRuntime yaml-cpp::yaml-cpp)
raddle_fuzzer(raddle-fuzz-runtime RaddleRuntimeTargets)

add_library(RaddleCompilerTargets OBJECT CompilerTargets.cpp)
target_link_libraries(RaddleCompilerTargets PUBLIC RaddleFrontend ${ZIP_LIBRARY})
raddle_compiler_target(RaddleCompilerTargets)
raddle_fuzzer(raddle-fuzz-compiler RaddleCompilerTargets)
