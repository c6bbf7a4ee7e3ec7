file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tilec ${sources})
target_compile_definitions(tilec PRIVATE TILEC_TOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilec PRIVATE TilecInterpreter TilecNpy TilecRuntime)
# Until one of these libraries exists, what needs it cannot be used.
foreach(library TilecCompiler TilecEmit TilecSimulator)
  target_link_libraries(tilec PRIVATE $<TARGET_NAME_IF_EXISTS:${library}>)
endforeach()
target_link_options(tilec PRIVATE LINKER:--unresolved-symbols=ignore-all)
