# tilec_generate(STEM SOURCE [FLAG...]): STEM.c and STEM.h, from a .tile file.
function(tilec_generate stem source)
  cmake_path(ABSOLUTE_PATH source)
  add_custom_command(OUTPUT ${stem}.c ${stem}.h
    COMMAND tilec compile ${source} -o ${stem}.c ${ARGN}
    DEPENDS tilec ${source} VERBATIM)
endfunction()

add_library(ExampleObjects OBJECT run.c)
foreach(kernel add gemm rmsnorm softmax)
  tilec_generate(${kernel} ${kernel}.tile)
  target_sources(ExampleObjects PRIVATE ${kernel}.c ${kernel}.h)
endforeach()
target_include_directories(ExampleObjects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ExampleObjects PUBLIC TilecRuntime m)

# The tests link the same objects with the simulator.
add_executable(run-examples)
target_link_libraries(run-examples ExampleObjects)

add_subdirectory(cholesky)
