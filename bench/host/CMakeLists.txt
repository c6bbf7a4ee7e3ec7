# Benchmarks of the runtime, which are C programs so that Python's costs stay out.

add_library(BenchSupport STATIC Support.c)
target_link_libraries(BenchSupport PUBLIC TilecRuntime ${CMAKE_DL_LIBS})

add_executable(bench-launch Launch.c)
tilec_add_kernels(bench-launch ../../examples/add.tile)
tilec_add_kernels(bench-launch ../../examples/gemm.tile OPTIONS --target sm_90a)
add_executable(bench-record Record.c)
add_executable(bench-cholesky Cholesky.c)
target_link_libraries(bench-launch BenchSupport)
target_link_libraries(bench-record BenchSupport CholeskyLibrary)
target_link_libraries(bench-cholesky BenchSupport CholeskyLibrary)

add_executable(bench-replay Replay.c)
tilec_add_kernels(bench-replay Layers.tile OPTIONS --kernel layers --target sm_90a --target sm_80)
target_link_libraries(bench-replay BenchSupport)
