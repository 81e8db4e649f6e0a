find_package(CLI11 CONFIG REQUIRED)

add_executable(raddle-migrate Main.cpp)
target_compile_options(raddle-migrate PRIVATE -O0)
target_link_libraries(raddle-migrate PRIVATE CLI11::CLI11 RaddleFrontendExtension)
