find_library(CLANG_CPP clang-cpp REQUIRED HINTS ${LLVM_LIBRARY_DIR} NO_DEFAULT_PATH)

# It has no use for MLIR, or for MLIR's precompiled header.
add_library(RaddleFrontendExtension STATIC Flags.cpp Parse.cpp Project.cpp Rewrite.cpp Survey.cpp)
target_compile_options(RaddleFrontendExtension PRIVATE -O0)
target_link_libraries(RaddleFrontendExtension PUBLIC ${CLANG_CPP} LLVM)
set_property(SOURCE Project.cpp PROPERTY COMPILE_OPTIONS -Wno-c23-extensions)
