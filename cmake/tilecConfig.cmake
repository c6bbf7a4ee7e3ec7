# find_package(tilec) gives tilec_add_kernels() and these targets:
#
#   tilec::tilec, tilec::opt               the commands
#   tilec::runtime, tilec::runtime_shared  libtilec.a and libtilec.so
#   tilec::compiler                        libtilec-compiler.so

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(tilec_FOUND FALSE)
  set(tilec_NOT_FOUND_MESSAGE "tilec needs CMake 3.21 or later")
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/tilecTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TilecKernels.cmake")
