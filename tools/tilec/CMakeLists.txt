file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tilec ${sources})
target_compile_definitions(tilec PRIVATE TILEC_TOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(tilec PRIVATE TilecEmit TilecInterpreter TilecNpy TilecRuntime)

# Until one of these libraries exists, what needs it cannot be used.
foreach(library TilecCompiler TilecSimulator)
  if(TARGET ${library})
    target_link_libraries(tilec PRIVATE ${library})
  else()
    target_link_options(tilec PRIVATE LINKER:--unresolved-symbols=ignore-all)
  endif()
endforeach()
