# Benchmarks of the runtime, which are C programs so that Python's costs stay out.
tilec_generate(add ${PROJECT_SOURCE_DIR}/examples/add.tile)
tilec_generate(gemm ${PROJECT_SOURCE_DIR}/examples/gemm.tile --target sm_90a)

add_library(BenchSupport STATIC Support.c)
target_link_libraries(BenchSupport PUBLIC TilecRuntime ${CMAKE_DL_LIBS})

add_executable(bench-launch Launch.c add.c gemm.c)
add_executable(bench-record Record.c)
add_executable(bench-cholesky Cholesky.c)
target_include_directories(bench-launch PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(bench-launch BenchSupport)
target_link_libraries(bench-record BenchSupport CholeskyLibrary)
target_link_libraries(bench-cholesky BenchSupport CholeskyLibrary)
