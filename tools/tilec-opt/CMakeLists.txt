add_executable(tilec-opt Main.c)
target_link_libraries(tilec-opt PRIVATE TilecCompiler)
