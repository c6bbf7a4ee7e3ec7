add_library(TilecOptCommand OBJECT Main.c Outputs.c)
target_link_libraries(TilecOptCommand PUBLIC TilecPlugins)
tilec_command(tilec-opt tilecOptMain TilecOptCommand)
add_executable(tilec::opt ALIAS tilec-opt)
