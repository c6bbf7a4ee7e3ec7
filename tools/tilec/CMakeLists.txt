file(GLOB sources CONFIGURE_DEPENDS *.c Tune/*.c)
add_library(TilecCommand OBJECT ${sources})
target_compile_definitions(TilecCommand PRIVATE TILEC_TOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(TilecCommand PUBLIC TilecPipeline TilecEmit TilecExplain TilecInterpreter
                      TilecNpy TilecPlugins TilecRuntime TilecSimulator TilecTuning)
tilec_command(tilec tilecCommandMain TilecCommand)
add_executable(tilec::tilec ALIAS tilec)
