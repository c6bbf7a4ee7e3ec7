# tilec_command(NAME FUNCTION LIBRARY): an executable that calls one of Mains.h.
function(tilec_command name function library)
  add_executable(${name} ${PROJECT_SOURCE_DIR}/tools/Launcher.c)
  target_compile_definitions(${name} PRIVATE TILEC_MAIN=${function})
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

add_subdirectory(simulator)
add_subdirectory(tilec)
add_subdirectory(tilec-opt)
