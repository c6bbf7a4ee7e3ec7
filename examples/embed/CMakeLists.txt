# A project of its own, which needs only an installed tilec:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/tilec/is && cmake --build build
#
# With -DTILEC_URL=<git URL> it fetches tilec and builds that too.
cmake_minimum_required(VERSION 3.25)
project(embed C)

if(TILEC_URL)
  set(TILEC_TAG main CACHE STRING "The branch, tag or commit to fetch")
  include(FetchContent)
  FetchContent_Declare(tilec GIT_REPOSITORY ${TILEC_URL} GIT_TAG ${TILEC_TAG})
  FetchContent_MakeAvailable(tilec)
else()
  find_package(tilec 0.1 REQUIRED)
endif()

add_executable(embed main.c)
tilec_add_kernels(embed row_norms.tile OPTIONS --target gpu --target cpu)
target_link_libraries(embed PRIVATE m)
