# The runtime, as libtilec.a (TilecRuntime) and libtilec.so (TilecRuntimeShared).
file(GLOB sources CONFIGURE_DEPENDS src/*.c)
add_library(TilecRuntimeObjects OBJECT ${sources})
target_include_directories(TilecRuntimeObjects PRIVATE include)
set_target_properties(TilecRuntimeObjects PROPERTIES C_VISIBILITY_PRESET hidden)

# Only the path of a launch, and the search for dependencies, are built for speed.
set(cold ${sources})
list(FILTER cold EXCLUDE REGEX
  "/(Call|Conflicts|Dag|Dispatch|Expression|Footprint|Launch|Recent|View)\\.c$")
set_source_files_properties(${cold} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)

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
