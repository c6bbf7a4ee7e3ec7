# Derives from `headers` all that a plugin is built with, in the current folder:
#
#   include/    those headers, what they include, and PluginExports.h
#   Exports.ld  a second name, tilecExport_NAME, for all that they declare
#   Version.c   tilec's version and a hash of the headers, which a plugin's must equal
#
# Only the second names are exported. Plain ones, such as `remark` or
# `mlirOperationClone`, would clash with a program's own or with another MLIR's.

cmake_minimum_required(VERSION 3.25)

list(TRANSFORM headers PREPEND -include OUTPUT_VARIABLE includes)
execute_process(COMMAND ${compiler} -std=c11 -E -I${own} -I${mlir} ${includes} -xc /dev/null
                OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)

# Cut the text at the preprocessor's line markers, and drop libc's pieces.
# Semicolons and square brackets would disturb CMake's lists.
string(REPLACE ";" "`" text "${text}")
string(REGEX REPLACE "\n# [0-9]+ \"" ";" pieces "${text}")
string(REGEX REPLACE "[][]" "|" pieces "${pieces}")
set(code "")
set(files ${own}/tilec/Plugin.h)
foreach(piece IN LISTS pieces)
  string(REGEX MATCH "^([^\"]*)\"[^\n]*(.*)" piece "${piece}")
  cmake_path(IS_PREFIX own "${CMAKE_MATCH_1}" isOwn)
  cmake_path(IS_PREFIX mlir "${CMAKE_MATCH_1}" isMlirs)
  if(isOwn OR isMlirs)
    list(APPEND files "${CMAKE_MATCH_1}")
    string(APPEND code "${CMAKE_MATCH_2}")
  endif()
endforeach()

# Reduce the code to its declarations, and take the name from each.
string(REGEX REPLACE "'(\\\\.|[^'])'|\"(\\\\.|[^\"])*\"" "" code "${code}")
string(REGEX REPLACE "__attribute__ *\\(\\(([^()]|\\([^()]*\\)|\\([^()]*\\([^()]*\\)[^()]*\\))*\\)\\)" "" code "${code}")
while(code MATCHES "{[^{}]*}")
  string(REGEX REPLACE "{[^{}]*}" "@" code "${code}")
endwhile()
string(REGEX REPLACE "\\)[ \n]*@" ")@`" code "${code}")
string(REPLACE "`" ";" declarations "${code}")
list(FILTER declarations EXCLUDE REGEX "@|(^|[ \n])(static|typedef|_Static_assert)[ \n(]")
set(names "")
foreach(declaration IN LISTS declarations)
  if(declaration MATCHES "([A-Za-z0-9_]+)\\(")
    list(APPEND names ${CMAKE_MATCH_1})
  elseif(declaration MATCHES "extern [^|]*[ *]([A-Za-z0-9_]+)")
    list(APPEND names ${CMAKE_MATCH_1})
  endif()
endforeach()
list(REMOVE_DUPLICATES names)

file(REMOVE_RECURSE include)
list(REMOVE_DUPLICATES files)
set(hashes "")
foreach(file IN LISTS files)
  string(REPLACE "${own}/" "" name "${file}")
  string(REPLACE "${mlir}/" "" name "${name}")
  configure_file(${file} include/${name} COPYONLY)
  file(SHA256 ${file} hash)
  list(APPEND hashes ${hash})
endforeach()
configure_file(${CMAKE_CURRENT_LIST_DIR}/LLVM-LICENSE.txt include/mlir-c/LICENSE.txt COPYONLY)
list(SORT hashes)
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 12 hash)
set(stamp "\"${version}+${hash}\"")

list(TRANSFORM names REPLACE ".+" "#pragma redefine_extname \\0 tilecExport_\\0\n"
     OUTPUT_VARIABLE renames)
file(WRITE include/tilec/PluginExports.h
     "// PluginExports.h: the names under which tilec exports its functions. Generated.\n"
     "#ifndef TILEC_PLUGIN_VERSION\n#define TILEC_PLUGIN_VERSION ${stamp}\n" ${renames} "#endif\n")
string(REGEX REPLACE "([^;]+);?" "tilecExport_\\1 = \\1;\n" aliases "${names}")
file(WRITE Exports.ld "${aliases}")
file(WRITE Version.c "const char pluginVersion[] = ${stamp};\n")
