cmake_minimum_required(VERSION 3.29)
project(RaddlePassExample LANGUAGES C CXX)

find_package(Raddle REQUIRED COMPONENTS passes)
raddle_add_pass_plugin(ExamplePass DivideByConstant.cpp)

find_program(LIT lit REQUIRED)
add_custom_target(check
  COMMAND ${LIT} -v ${CMAKE_CURRENT_SOURCE_DIR}/test -Dopt=$<TARGET_FILE:Raddle::opt>
          -Dplugin=$<TARGET_FILE:ExamplePass> -Dscratch=${CMAKE_CURRENT_BINARY_DIR}/test
  DEPENDS ExamplePass
  VERBATIM)
