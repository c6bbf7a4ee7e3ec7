# The libraries define the headers' functions and nothing that could collide
# with a program's own names.
file(GLOB headers ${INCLUDE}/*.h)
foreach(header ${headers})
  file(READ ${header} text)
  string(REGEX MATCHALL "\nTILEC_API [^(]+" declarations "${text}")
  list(TRANSFORM declarations REPLACE ".*[ *]" "")
  list(APPEND public ${declarations})
endforeach()
list(SORT public)

foreach(query "--dynamic;${SHARED}" "--extern-only;${STATIC}")
  execute_process(COMMAND ${NM} --defined-only ${query}
    OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " [A-Z] [^\n]+" names "${table}")
  list(TRANSFORM names REPLACE "^ . " "")
  list(FILTER names EXCLUDE REGEX "^_") # The toolchain's own.
  if(query MATCHES "^--extern-only")
    list(FILTER names EXCLUDE REGEX "^tilec_private_")
  endif()
  list(SORT names)
  if(NOT names STREQUAL public)
    message(FATAL_ERROR "nm ${query} gives\n${names}\nbut the headers declare\n${public}")
  endif()
endforeach()
