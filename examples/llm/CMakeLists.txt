find_package(PkgConfig)
if(PkgConfig_FOUND)
  pkg_check_modules(LlmNeeds IMPORTED_TARGET jansson>=2.14 libpcre2-8)
endif()
if(NOT LlmNeeds_FOUND)
  message(STATUS "examples/llm is left out, as it needs Jansson and PCRE2")
  return()
endif()

add_executable(llm checkpoint.c llama.c main.c support.c tokenizer.c)
# Cards after Hopper run sm_80's PTX. --target gpu would give each its own code.
set(targets --target sm_90a --target sm_80 --target cpu)
set(kernels embed normalize gate project quantize project4 attend from_f16 from_f32)
list(TRANSFORM kernels PREPEND --kernel=)
tilec_add_kernels(llm model.tile OPTIONS ${kernels} ${targets})
# This runs once for each token, and variants for each size of vocabulary are slow to compile.
tilec_add_kernels(llm model.tile STEM choose OPTIONS --kernel=choose --switch aligned=false ${targets})
target_link_libraries(llm PRIVATE PkgConfig::LlmNeeds m)
