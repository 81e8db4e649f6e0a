# Finds MLIR, and defines how the compiler's libraries are built.

find_package(MLIR 21.1 REQUIRED CONFIG)
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

# The compiler's time goes to LLVM's libraries, so its own code is built for a
# quick build instead.
add_library(RaddleCompilerOptions INTERFACE)
target_compile_options(RaddleCompilerOptions INTERFACE -O1 -ffunction-sections)
target_link_options(RaddleCompilerOptions INTERFACE LINKER:--gc-sections)
# Only the shared libraries: static components would split the option registry.
target_link_libraries(RaddleCompilerOptions INTERFACE MLIR LLVM)

set(precompiled_headers
  <llvm/ADT/MapVector.h>
  <llvm/ADT/SetVector.h>
  <llvm/ADT/TypeSwitch.h>
  <llvm/Support/FormatVariadic.h>
  <mlir/Bytecode/BytecodeOpInterface.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/Func/IR/FuncOps.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/Dialect/Vector/IR/VectorOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h>
  <mlir/Pass/Pass.h>
  <mlir/Pass/PassManager.h>
  <mlir/Transforms/GreedyPatternRewriteDriver.h>)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(RaddlePrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(RaddlePrecompiled PRIVATE RaddleCompilerOptions)
target_precompile_headers(RaddlePrecompiled PRIVATE ${precompiled_headers})
target_compile_options(RaddleCompilerOptions INTERFACE "SHELL:-Xclang -fno-pch-timestamp")
# ccache hashes this in place of the precompiled header, whose bytes depend on
# the checkout's path.
file(CONFIGURE
  OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/RaddlePrecompiled.dir/cmake_pch.hxx.pch.sum
  CONTENT "${LLVM_PACKAGE_VERSION} ${precompiled_headers}")

add_custom_target(RaddleTableGen)

# raddle_tablegen(File.td OUTPUT FLAGS [OUTPUT FLAGS]...), each FLAGS one string.
function(raddle_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  set(TABLEGEN_OUTPUT)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    mlir_tablegen(${output} ${flags} EXTRA_INCLUDES ${MLIR_INCLUDE_DIRS})
  endwhile()
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${source})
  string(MAKE_C_IDENTIFIER ${path} target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(RaddleTableGen ${target})
endfunction()

function(raddle_compiler_target name)
  target_link_libraries(${name} PUBLIC RaddleCompilerOptions)
  target_precompile_headers(${name} REUSE_FROM RaddlePrecompiled)
  add_dependencies(${name} RaddleTableGen)
  # The precompiled header is position-independent code, not an executable's.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
endfunction()
target_compile_options(RaddleCompilerOptions INTERFACE -fPIC)
set_target_properties(RaddlePrecompiled PROPERTIES POSITION_INDEPENDENT_CODE OFF)

# raddle_compiler_library(Name SOURCES File.cpp... LINK Library...)
function(raddle_compiler_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  raddle_compiler_target(${name})
endfunction()

# raddle_compiler_executable(name SOURCES File.cpp... LINK Library...)
function(raddle_compiler_executable name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_LINK})
  raddle_compiler_target(${name})
endfunction()
