add_executable(raddle-c-example RunPlan.c)
target_link_libraries(raddle-c-example PRIVATE RaddleC)

add_executable(raddle-c-generate-example Generate.c)
target_link_libraries(raddle-c-generate-example PRIVATE RaddleC)
