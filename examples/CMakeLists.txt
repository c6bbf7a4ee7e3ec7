# TILEC_DEVICE chooses where each program runs.
set(everyDevice --target gpu --target cpu)
if(TILEC_SANITIZE) # A sanitized compiler is slow.
  set(everyDevice --target sm_90a --target sm_80 --target cpu)
endif()

add_library(ExampleObjects OBJECT run.c)
tilec_add_kernels(ExampleObjects add.tile gemm.tile rmsnorm.tile softmax.tile OPTIONS ${everyDevice})
target_link_libraries(ExampleObjects PUBLIC m)

# The tests link the same objects.
add_executable(run-examples)
target_link_libraries(run-examples ExampleObjects)

# embed/ is a project of its own. This copy is for the tests to run.
add_library(EmbedObjects OBJECT embed/main.c)
tilec_add_kernels(EmbedObjects embed/row_norms.tile)
target_link_libraries(EmbedObjects PUBLIC m)

# So is pass/.
tilec_add_pass_plugin(reciprocal pass/Reciprocal.c)

add_subdirectory(cholesky)
add_subdirectory(decoder)
if(NOT TILEC_SANITIZE) # A sanitized compiler takes minutes over its kernels.
  add_subdirectory(llm)
endif()
