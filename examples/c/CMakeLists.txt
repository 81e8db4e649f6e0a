add_executable(raddle-c-example RunPlan.c)
target_link_libraries(raddle-c-example PRIVATE RaddleC)
