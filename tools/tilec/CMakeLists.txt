file(GLOB sources CONFIGURE_DEPENDS *.c Tune/*.c)
add_executable(tilec ${sources})
target_compile_definitions(tilec PRIVATE TILEC_TOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilec PRIVATE TilecCompiler TilecEmit TilecExplain TilecInterpreter TilecNpy
                                    TilecRuntime TilecSimulator TilecTuning)
