tilec_generate(kernels kernels.tile)
add_library(CholeskyLibrary STATIC cholesky.c check.c kernels.c kernels.h)
target_include_directories(CholeskyLibrary PUBLIC . ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(CholeskyLibrary PUBLIC TilecRuntime m)

# The tests link the same objects with the simulator.
add_library(CholeskyObjects OBJECT main.c)
target_link_libraries(CholeskyObjects PUBLIC CholeskyLibrary)
add_executable(cholesky)
target_link_libraries(cholesky CholeskyObjects)
