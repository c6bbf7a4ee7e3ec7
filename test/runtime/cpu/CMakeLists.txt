# The CPU device: as built, under ThreadSanitizer, and for AArch64 under qemu.
set(runtime ${PROJECT_SOURCE_DIR}/runtime)
get_target_property(runtimeSources TilecRuntimeObjects SOURCES)
file(GLOB sources CONFIGURE_DEPENDS *.c)
set(groups devices launches recordings threads)

function(native_tests suffix groups)
  foreach(group ${groups})
    add_test(NAME runtime.cpu-${group}${suffix} COMMAND ${ARGN} ${group})
    set_tests_properties(runtime.cpu-${group}${suffix} PROPERTIES SKIP_RETURN_CODE 77
      ENVIRONMENT_MODIFICATION "ASAN_OPTIONS=string_append::allocator_may_return_null=1"
      ENVIRONMENT "TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1")
  endforeach()
endfunction()

add_executable(runtime-cpu ${sources})
target_include_directories(runtime-cpu PRIVATE ${runtime}/src)
target_link_libraries(runtime-cpu TilecRuntime Threads::Threads m)
native_tests("" "${groups}" runtime-cpu)

# Neither the sanitizers nor qemu can start a thread in a busy process's child.
if(TILEC_SANITIZE)
  return()
endif()
native_tests("" forks runtime-cpu)

add_executable(runtime-cpu-tsan ${sources} ${runtimeSources})
target_include_directories(runtime-cpu-tsan PRIVATE ${runtime}/src ${runtime}/include)
target_compile_options(runtime-cpu-tsan PRIVATE -fsanitize=thread -g -O0)
target_link_libraries(runtime-cpu-tsan -fsanitize=thread Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(runtime-cpu-tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
native_tests(-tsan "${groups}" runtime-cpu-tsan)

aarch64_program(runtime-cpu runtime-cpu)
native_tests(-aarch64 "${groups}" ${PROJECT_BINARY_DIR}/bin/runtime-cpu-on-aarch64)
