cmake_minimum_required(VERSION 3.25)
project(tilec VERSION 0.1.0 LANGUAGES C DESCRIPTION "A compiler of tile programs for NVIDIA GPUs")

include(CMakeDependentOption)
option(TILEC_WERROR "Treat compiler warnings as errors" OFF)
set(TILEC_SANITIZE "" CACHE STRING "Sanitizers for the C code, such as address,undefined")
set(TILEC_EXECUTABLE "" CACHE FILEPATH "A built tilec; then only the runtime is built, with no MLIR")
cmake_dependent_option(TILEC_BUILD_TESTS "Build the tests and the examples"
                       ${PROJECT_IS_TOP_LEVEL} "NOT TILEC_EXECUTABLE;NOT SKBUILD" OFF)
cmake_dependent_option(TILEC_INSTALL "Add rules to install and package tilec"
                       ${PROJECT_IS_TOP_LEVEL} "NOT TILEC_EXECUTABLE;NOT SKBUILD;NOT TILEC_SANITIZE" OFF)

include(cmake/Tilec.cmake)
include(cmake/TilecKernels.cmake)
include(cmake/TilecPlugins.cmake)

# A parent project builds only the parts that it uses.
set(whenUsed "")
if(NOT PROJECT_IS_TOP_LEVEL AND NOT TILEC_INSTALL)
  set(whenUsed EXCLUDE_FROM_ALL)
endif()

add_subdirectory(runtime ${whenUsed})
if(TILEC_EXECUTABLE)
  if(NOT EXISTS ${TILEC_EXECUTABLE})
    message(FATAL_ERROR "TILEC_EXECUTABLE is '${TILEC_EXECUTABLE}', which does not exist")
  endif()
  add_executable(tilec::tilec IMPORTED GLOBAL)
  set_target_properties(tilec::tilec PROPERTIES IMPORTED_LOCATION ${TILEC_EXECUTABLE})
  return()
endif()

enable_language(CXX)
include(cmake/StaticMlir.cmake)
add_subdirectory(lib ${whenUsed})
add_subdirectory(compiler ${whenUsed})
add_subdirectory(tools ${whenUsed})
add_library(tilec::compiler ALIAS TilecCompilerShared)

if(TILEC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench/host)
  add_subdirectory(test)
endif()
if(TILEC_INSTALL)
  include(cmake/Install.cmake)
elseif(SKBUILD) # The wheel takes the compiler as it is installed.
  include(GNUInstallDirs)
  add_subdirectory(tools/installed)
endif()
