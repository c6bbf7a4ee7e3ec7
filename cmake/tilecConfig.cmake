# find_package(tilec) gives tilec_add_kernels(), tilec_add_pass_plugin() and these targets:
#
#   tilec::tilec, tilec::opt               the commands
#   tilec::runtime, tilec::runtime_shared  libtilec.a and libtilec.so
#   tilec::compiler                        libtilec-compiler.so
#   tilec::plugin                          the headers for passes

if(CMAKE_VERSION VERSION_LESS 3.21)
  set(tilec_FOUND FALSE)
  set(tilec_NOT_FOUND_MESSAGE "tilec needs CMake 3.21 or later")
  return()
endif()

include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/tilecTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TilecKernels.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TilecPlugins.cmake")
