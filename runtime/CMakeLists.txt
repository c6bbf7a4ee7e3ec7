# The runtime, as libtilec.a (TilecRuntime) and libtilec.so (TilecRuntimeShared).
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(TilecRuntimeObjects OBJECT ${sources})
target_include_directories(TilecRuntimeObjects PRIVATE include)
set_target_properties(TilecRuntimeObjects PROPERTIES C_VISIBILITY_PRESET hidden)

# The path of a launch and the search for dependencies are built for speed, what
# lies near them for size, and the rest for the least size.
set(hot Call Dispatch Expression Footprint Graph Grid Launch Overlap Pool Reach Recent View)
set(warm Backend Conflicts Dag Driver Instance Module Nodes Recording Replay Sequence Table Tasks Types)
# These call neither the driver nor the user, and so do without unwind tables.
set(leaves Call Chain Common Conflicts Cubin Dag Description Expression Footprint Images Overlap
           ReadInterface ReadSequence Reader Recent Tasks Types View)
foreach(source ${sources})
  cmake_path(GET source STEM stem)
  set(flags -fno-plt)
  if(stem IN_LIST warm)
    list(APPEND flags -Os)
  elseif(NOT stem IN_LIST hot)
    list(APPEND flags $<IF:$<C_COMPILER_ID:Clang>,-Oz,-Os>)
  endif()
  if(stem IN_LIST leaves)
    list(APPEND flags -fno-asynchronous-unwind-tables)
  endif()
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:${flags}>")
endforeach()

add_library(TilecRuntime STATIC $<TARGET_OBJECTS:TilecRuntimeObjects>)
add_library(TilecRuntimeShared SHARED $<TARGET_OBJECTS:TilecRuntimeObjects>)
foreach(library TilecRuntime TilecRuntimeShared)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tilec)
  target_include_directories(${library} PUBLIC
                             $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
target_link_options(TilecRuntimeShared PRIVATE
  LINKER:--gc-sections LINKER:-Bsymbolic-functions)
set_target_properties(TilecRuntimeShared PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})

add_library(tilec::runtime ALIAS TilecRuntime)
add_library(tilec::runtime_shared ALIAS TilecRuntimeShared)
