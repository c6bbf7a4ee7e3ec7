find_package(PkgConfig)
if(PkgConfig_FOUND)
  pkg_check_modules(LlmNeeds IMPORTED_TARGET jansson>=2.14 libpcre2-8)
endif()
if(NOT LlmNeeds_FOUND)
  message(STATUS "examples/llm is left out, as it needs Jansson and PCRE2")
  return()
endif()

option(TILEC_LLM_BATCH_INVARIANT "Give a sequence the same logits in every batch" OFF)

add_executable(llm checkpoint.c llama.c main.c support.c tokenizer.c)
# Cards after Hopper run sm_80's PTX. --target gpu would give each its own code.
set(targets --target sm_90a --target sm_80 --target cpu)
if(TILEC_LLM_BATCH_INVARIANT)
  set(invariance --batch-invariant)
endif()
# It does without the variants for unaligned matrices and for a large matmul's last wave.
tilec_add_kernels(llm model.tile OPTIONS --switch repack=false --switch tail=false --kernel=step --kernel=step4 ${targets}
  ${invariance})
# These run once, so they need no fast variants.
tilec_add_kernels(llm weights.tile
  OPTIONS --kernel=from_f16 --kernel=from_f32 --kernel=copy --kernel=quantize --switch aligned=false ${targets})
target_link_libraries(llm PRIVATE PkgConfig::LlmNeeds m)
