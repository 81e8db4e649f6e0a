raddle_compiler_executable(raddle-opt SOURCES Main.cpp LINK RaddlePasses)
# For pass plug-ins.
target_link_options(raddle-opt PRIVATE LINKER:--export-dynamic)
