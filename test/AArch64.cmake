# aarch64_program(NAME TARGET...) builds the targets' sources again for AArch64,
# with the runtime, and writes bin/NAME-on-aarch64, which runs that under qemu.
# Where it cannot, that script says why and exits with 77, which skips a test.

find_program(TILEC_QEMU_AARCH64 qemu-aarch64)
find_path(TILEC_AARCH64_ROOT lib/ld-linux-aarch64.so.1 PATHS /usr/aarch64-linux-gnu)
if(TILEC_QEMU_AARCH64 AND TILEC_AARCH64_ROOT AND CMAKE_C_COMPILER_ID STREQUAL Clang
   AND NOT TILEC_SANITIZE)
  get_target_property(sources TilecRuntimeObjects SOURCES)
  add_library(AArch64Runtime STATIC ${sources})
  target_include_directories(AArch64Runtime PUBLIC ${PROJECT_SOURCE_DIR}/runtime/include)
  target_compile_options(AArch64Runtime PUBLIC --target=aarch64-linux-gnu -O1)
  target_link_options(AArch64Runtime PUBLIC --target=aarch64-linux-gnu -fuse-ld=lld)
  set_target_properties(AArch64Runtime PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

function(aarch64_program name)
  set(command "echo 'skipped: it needs clang, qemu-user and a C library for arm64'; exit 77")
  if(TARGET AArch64Runtime)
    set(program ${name}-aarch64)
    add_executable(${program})
    foreach(target ${ARGN})
      get_target_property(home ${target} SOURCE_DIR)
      get_target_property(sources ${target} SOURCES)
      foreach(source ${sources})
        cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home})
        target_sources(${program} PRIVATE ${source})
      endforeach()
      foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
        set_property(TARGET ${program} APPEND PROPERTY ${property}
                     $<TARGET_PROPERTY:${target},${property}>)
      endforeach()
      add_dependencies(${program} ${target})
    endforeach()
    target_link_libraries(${program} AArch64Runtime m)
    set_target_properties(${program} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    set(command "exec '${TILEC_QEMU_AARCH64}' -L '${TILEC_AARCH64_ROOT}' \
\"$(dirname \"$0\")/${program}\" \"$@\"")
  endif()
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/bin/${name}-on-aarch64 CONTENT "#!/bin/sh\n${command}\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE WORLD_READ WORLD_EXECUTE)
endfunction()
