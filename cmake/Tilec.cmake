# Compiler flags for all of tilec's C, and the one way to declare a library.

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

# tilec_library(NAME [DEPENDENCY...]): every C file of the current folder.
function(tilec_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()
