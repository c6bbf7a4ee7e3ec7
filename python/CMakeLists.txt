# The native part of the wheel: tilec's two libraries, stripped. The compiler is the one that is
# installed, which holds the `tilec` command too. pip runs this file.
cmake_minimum_required(VERSION 3.25)

set(TILEC_LIBRARIES "" CACHE PATH "The lib folder of a finished build; then nothing is compiled")

# tilec is tested with the clang of its LLVM.
find_program(clang clang-22)
find_program(clangxx clang++-22)
if(clang AND clangxx AND NOT CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
  set(CMAKE_C_COMPILER ${clang})
  set(CMAKE_CXX_COMPILER ${clangxx})
endif()
project(tilec-python LANGUAGES C)

if(TILEC_LIBRARIES)
  set(runtime ${TILEC_LIBRARIES}/libtilec.so)
  file(GLOB compiler ${TILEC_LIBRARIES}/../installed/lib*/libtilec-compiler.so
                     ${TILEC_LIBRARIES}/../installed/lib/*/libtilec-compiler.so)
  if(NOT compiler)
    message(FATAL_ERROR "TILEC_LIBRARIES must be the lib folder of a finished build")
  endif()
else()
  set(CMAKE_BUILD_TYPE Release)
  add_subdirectory(.. tilec EXCLUDE_FROM_ALL)
  set(runtime $<TARGET_FILE:TilecRuntimeShared>)
  set(compiler $<TARGET_FILE:TilecInstalledCompiler>)
endif()

add_custom_command(OUTPUT libtilec.so COMMAND ${CMAKE_STRIP} ${runtime} -o libtilec.so
                   DEPENDS ${runtime} VERBATIM)
add_custom_command(OUTPUT libtilec-compiler.so
                   COMMAND ${CMAKE_STRIP} ${compiler} -o libtilec-compiler.so
                   DEPENDS ${compiler} VERBATIM)
add_custom_target(libraries ALL DEPENDS libtilec.so libtilec-compiler.so)
install(FILES ${PROJECT_BINARY_DIR}/libtilec.so ${PROJECT_BINARY_DIR}/libtilec-compiler.so
        DESTINATION tilec/lib)
