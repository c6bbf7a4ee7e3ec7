# TilecPlugins loads plugins, and makes whatever links it export what they call.
# TilecPlugin (tilec::plugin) is what a plugin is compiled with.

set(own ${PROJECT_SOURCE_DIR}/include)
file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${own} ${own}/tilec/Analysis/*.h
     ${own}/tilec/Dialect/*.h ${own}/tilec/IR/*.h ${own}/tilec/Transforms/*.h)
file(GLOB_RECURSE included CONFIGURE_DEPENDS ${own}/*.h ${own}/*.def)
set(folder ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(OUTPUT Exports.ld Version.c include/tilec/PluginExports.h
  COMMAND ${CMAKE_COMMAND} -Dcompiler=${CMAKE_C_COMPILER} -Dversion=${PROJECT_VERSION}
          -Down=${own} -Dmlir=${TILEC_LLVM_ROOT}/include
          "-Dheaders=${headers}" -P ${CMAKE_CURRENT_SOURCE_DIR}/Exports.cmake
  DEPENDS Exports.cmake LLVM-LICENSE.txt ${included}
  COMMENT "Gathering what plugins may call"
  VERBATIM)

tilec_library(TilecPlugins TilecPipeline)
target_sources(TilecPlugins PRIVATE ${folder}/Version.c)
target_link_libraries(TilecPlugins INTERFACE ${folder}/Exports.ld)
target_link_options(TilecPlugins INTERFACE LINKER:--export-dynamic-symbol=tilecExport_*)

add_library(TilecPlugin INTERFACE)
add_library(tilec::plugin ALIAS TilecPlugin)
add_dependencies(TilecPlugin TilecPlugins)
set_target_properties(TilecPlugin PROPERTIES EXPORT_NAME plugin)
target_include_directories(TilecPlugin SYSTEM INTERFACE $<BUILD_INTERFACE:${folder}/include>)
# Each file needs the exported names, whichever headers it includes. A misspelt
# call would otherwise be found only when the plugin is loaded.
target_compile_options(TilecPlugin INTERFACE -includetilec/PluginExports.h
                       -Werror=implicit-function-declaration)
# Loader.c says why.
target_link_options(TilecPlugin INTERFACE LINKER:-z,lazy)
