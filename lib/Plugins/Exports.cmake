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
# Paths are relative, since the preprocessor would escape some of the checkout's.
execute_process(COMMAND ${compiler} -std=c11 -E -I. -I${mlir} ${includes} -xc /dev/null
                WORKING_DIRECTORY ${own} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)

# Cut the text at the preprocessor's line markers, and drop libc's pieces.
# Semicolons and square brackets would disturb CMake's lists.
string(REPLACE ";" "`" text "${text}")
string(REGEX REPLACE "\n# [0-9]+ \"" ";" pieces "${text}")
string(REGEX REPLACE "[][]" "|" pieces "${pieces}")
set(code "")
set(files tilec/Plugin.h)
foreach(piece IN LISTS pieces)
  if(piece MATCHES "^(\\./|[^\"]*/include/)?((tilec|mlir-c)/[^\"]*)\"[^\n]*(.*)")
    list(APPEND files ${CMAKE_MATCH_2})
    string(APPEND code "${CMAKE_MATCH_4}")
  endif()
endforeach()

# Reduce the code to its declarations, and take the name from each: drop literals
# and attributes, turn what is in braces into @, and end a function at its @.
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
foreach(name IN LISTS files)
  set(file ${own}/${name})
  if(name MATCHES "^mlir-c/")
    set(file ${mlir}/${name})
  endif()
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
