# The compiler library, as objects (TilecCompilerApi) and as libtilec-compiler.so
# (TilecCompilerShared), which hides its LLVM and its copy of the runtime.
file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(TilecCompilerApi OBJECT ${sources})
target_include_directories(TilecCompilerApi PUBLIC include)
target_compile_definitions(TilecCompilerApi PRIVATE TILEC_VERSION_TEXT="${PROJECT_VERSION}")
target_link_libraries(TilecCompilerApi PUBLIC TilecPipeline TilecSimulator)
# The cache tells builds apart by their id. Threads keep destructors in the
# library, so it is never unloaded.
target_link_options(TilecCompilerApi INTERFACE LINKER:--build-id=sha1 LINKER:-z,nodelete)

add_library(TilecCompilerShared SHARED)
set_target_properties(TilecCompilerShared PROPERTIES OUTPUT_NAME tilec-compiler
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(TilecCompilerShared
                           INTERFACE include ${PROJECT_SOURCE_DIR}/runtime/include)
target_link_libraries(TilecCompilerShared PRIVATE TilecCompilerApi)
target_link_options(TilecCompilerShared PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
