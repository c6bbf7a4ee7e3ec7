add_library(ExampleObjects OBJECT run.c)
tilec_add_kernels(ExampleObjects add.tile gemm.tile rmsnorm.tile softmax.tile)
target_link_libraries(ExampleObjects PUBLIC m)

# The tests link the same objects with the simulator.
add_executable(run-examples)
target_link_libraries(run-examples ExampleObjects)

add_subdirectory(cholesky)
