file(GLOB sources CONFIGURE_DEPENDS *.c Tune/*.c)
add_library(TilecCommand OBJECT ${sources})
target_compile_definitions(TilecCommand PRIVATE TILEC_TOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(TilecCommand PUBLIC TilecCompilerApi TilecPipeline TilecEmit TilecExplain
                      TilecInterpreter TilecNpy TilecPlugins TilecRuntime TilecSimulator TilecTuning)
set(examples add attention gemm_nt softmax)
list(TRANSFORM examples REPLACE ".+" "${PROJECT_SOURCE_DIR}/examples/\\0.tile")
tilec_embed(TilecCommand Examples.inc ${examples}) # For `tilec doctor`.
tilec_command(tilec tilecCommandMain "TilecCommand;TilecCompilerApi")
add_executable(tilec::tilec ALIAS tilec)
