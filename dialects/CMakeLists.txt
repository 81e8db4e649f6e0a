add_subdirectory(dist)
add_subdirectory(graph)
add_subdirectory(plan)
