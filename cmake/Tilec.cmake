# Compiler flags for all of tilec's C, and the one way to declare a library.
# They hold for this folder and those under it, and never for a parent project.

get_property(hasConfigurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT hasConfigurations)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else()
  # A parent's -Werror is for its own code, and a tool is slow unoptimised.
  add_compile_options(-w $<$<CONFIG:>:-O2>)
endif()
# Asserts guard tilec's own invariants and cost little, so they stay on.
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
find_package(Threads REQUIRED)

add_compile_definitions(_XOPEN_SOURCE=700)
add_compile_options(-ffunction-sections -fdata-sections)
# The interpreter and the simulator round after every operation.
add_compile_options(-ffp-contract=off)
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wmissing-prototypes;-Wno-missing-field-initializers>")
if(TILEC_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()
if(TILEC_SANITIZE)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C>:-g;-fsanitize=${TILEC_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${TILEC_SANITIZE})
endif()

# tilec_library(NAME [DEPENDENCY...]): every C file under the current folder.
function(tilec_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# tilec_embed(TARGET NAME FILE...): the target can include NAME, which has a row of C for each
# file: its stem, and its bytes with a zero after them.
function(tilec_embed target name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(rows "")
  foreach(path IN LISTS ARGN)
    cmake_path(GET path STEM LAST_ONLY stem)
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
    string(APPEND rows "{\"${stem}\", (const unsigned char[]){${bytes}0}},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${name} CONTENT "${rows}")
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
