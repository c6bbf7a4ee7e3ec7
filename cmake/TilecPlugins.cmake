# tilec_add_pass_plugin(<target> <source>...)
#
# Builds C files, one of which has TILEC_PLUGIN(...), into <target>.so, for
# --load-pass-plugin. It needs no MLIR, and links with no part of tilec.

function(tilec_add_pass_plugin target)
  if(NOT ARGN)
    message(FATAL_ERROR "tilec_add_pass_plugin: no files are given for '${target}'")
  elseif(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "tilec_add_pass_plugin: passes are in C, so name C in project()")
  endif()
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
  # target_link_libraries would bind the caller to one of its two signatures.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES tilec::plugin)
endfunction()
