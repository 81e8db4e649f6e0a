# Adds the C++ for NAME.proto, which is in the current folder, to a library.
function(raddle_add_proto target name)
  set(proto ${CMAKE_CURRENT_SOURCE_DIR}/${name}.proto)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.h ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb.cc)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND protobuf::protoc --proto_path=${PROJECT_SOURCE_DIR} --cpp_out=${PROJECT_BINARY_DIR} ${proto}
    DEPENDS ${proto}
  )
  target_sources(${target} PRIVATE ${generated})
endfunction()

add_subdirectory(format)
