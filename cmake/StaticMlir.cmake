# Defines TilecMlir: MLIR's and LLVM's static archives, linked by file.
#
# Debian's MLIR CMake targets pull in the shared libraries. The archives give
# one self-contained binary that starts several times faster. lld resolves
# them in any order and takes only the members in use.

set(TILEC_LLVM_ROOT /usr/lib/llvm-22 CACHE PATH "Prefix of LLVM and MLIR 22, with lld")
if(NOT EXISTS ${TILEC_LLVM_ROOT}/lib/libMLIRCAPIIR.a)
  message(FATAL_ERROR "No static MLIR in ${TILEC_LLVM_ROOT}. "
                      "Run scripts/build, or set TILEC_LLVM_ROOT to an MLIR 22.")
endif()

file(GLOB archives ${TILEC_LLVM_ROOT}/lib/libMLIR*.a ${TILEC_LLVM_ROOT}/lib/libLLVM*.a)
list(FILTER archives EXCLUDE REGEX
     "Test|TableGen|Tblgen|Fuzz|Exegesis|Tosa|SPIRV|Linalg|Sparse|AMDGPU|ARM|RISCV")

add_library(TilecMlir INTERFACE)
target_include_directories(TilecMlir SYSTEM INTERFACE ${TILEC_LLVM_ROOT}/include)
target_link_libraries(TilecMlir INTERFACE ${archives} z zstd m Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(TilecMlir INTERFACE -B${TILEC_LLVM_ROOT}/bin -fuse-ld=lld
                    LINKER:--gc-sections LINKER:--as-needed)
