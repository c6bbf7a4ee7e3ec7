# tilec_add_kernels(<target> <file>...
#                   [STEM <stem>] [RUNTIME <library>] [OPTIONS <option>...])
#
# Compiles each file to STEM.c and STEM.h, adds them to the target, puts the
# header on its include path, and links it with tilec::runtime or RUNTIME.
# OPTIONS go to `tilec compile`. Relative paths start at the current source
# folder. A file is compiled again when it, a module that it imports, its tuning
# file or tilec changes.

cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

function(tilec_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "STEM;RUNTIME" OPTIONS)
  list(LENGTH arg_UNPARSED_ARGUMENTS fileCount)
  if(NOT TARGET ${target})
    message(FATAL_ERROR "tilec_add_kernels: '${target}' is not a target")
  elseif(fileCount EQUAL 0)
    message(FATAL_ERROR "tilec_add_kernels: no files are given for '${target}'")
  elseif(arg_KEYWORDS_MISSING_VALUES MATCHES "STEM|RUNTIME")
    message(FATAL_ERROR "tilec_add_kernels: ${CMAKE_MATCH_0} needs a value")
  elseif(DEFINED arg_STEM AND fileCount GREATER 1)
    message(FATAL_ERROR "tilec_add_kernels: STEM names the outputs of one file")
  elseif(arg_STEM MATCHES "/")
    message(FATAL_ERROR "tilec_add_kernels: STEM is a name with no folder, not '${arg_STEM}'")
  endif()
  get_target_property(home ${target} BINARY_DIR)
  if(NOT home STREQUAL CMAKE_CURRENT_BINARY_DIR)
    message(FATAL_ERROR "tilec_add_kernels: call it in the folder that defines '${target}'")
  endif()

  set(folder ${home}/${target}-kernels)
  file(MAKE_DIRECTORY ${folder})
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY stem)
    if(DEFINED arg_STEM)
      set(stem ${arg_STEM})
    endif()
    set(output ${folder}/${stem})
    get_target_property(known ${target} SOURCES)
    if("${output}.c" IN_LIST known)
      message(FATAL_ERROR "tilec_add_kernels: '${target}' has a ${stem}.h already; "
                          "give ${source} another STEM")
    endif()
    add_custom_command(OUTPUT ${output}.c ${output}.h
      COMMAND tilec::tilec compile ${source} -o ${output}.c --keep-edits --depfile ${output}.d
              --depfile-target ${target}-kernels/${stem}.c ${arg_OPTIONS}
      DEPENDS tilec::tilec ${source}
      DEPFILE ${output}.d
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
      COMMENT "Compiling the kernels of ${stem}.h"
      VERBATIM)
    target_sources(${target} PRIVATE ${output}.c ${output}.h)
    if(NOT CMAKE_C_COMPILER_LOADED)
      set_source_files_properties(${output}.c PROPERTIES LANGUAGE CXX)
    endif()
  endforeach()

  if(NOT DEFINED arg_RUNTIME)
    set(arg_RUNTIME tilec::runtime)
  endif()
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${folder}>)
  # target_link_libraries would bind the caller to one of its two signatures.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES ${arg_RUNTIME})
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${arg_RUNTIME})
endfunction()

cmake_policy(POP)
