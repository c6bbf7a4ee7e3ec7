add_library(CholeskyLibrary STATIC cholesky.c check.c)
tilec_add_kernels(CholeskyLibrary kernels.tile OPTIONS ${everyDevice})
target_include_directories(CholeskyLibrary PUBLIC .)
target_link_libraries(CholeskyLibrary PUBLIC m)

# The tests link the same objects.
add_library(CholeskyObjects OBJECT main.c)
target_link_libraries(CholeskyObjects PUBLIC CholeskyLibrary)
add_executable(cholesky)
target_link_libraries(cholesky CholeskyObjects)
