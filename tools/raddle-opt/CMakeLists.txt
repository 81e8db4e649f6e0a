raddle_compiler_executable(raddle-opt SOURCES Main.cpp LINK RaddlePasses)
