#===--- On a stand-in driver -------------------------------------------------===#

add_library(RuntimeStandIn STATIC StandIn.c)
target_link_libraries(RuntimeStandIn PUBLIC TilecRuntime Threads::Threads)

set(groups Arguments Cards Contexts Dependencies Descriptions Expressions Failures Launches
  Modules Overlaps Recordings Repeats Replays Values)
list(TRANSFORM groups APPEND .c OUTPUT_VARIABLE sources)
add_executable(runtime-test Fixtures.c ${sources})
target_include_directories(runtime-test PRIVATE ${PROJECT_SOURCE_DIR}/runtime/src)
target_link_libraries(runtime-test RuntimeStandIn TilecEmit)
target_link_options(runtime-test PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
list(TRANSFORM groups TOLOWER)
foreach(group ${groups})
  add_test(NAME runtime.${group} COMMAND runtime-test ${group})
endforeach()

#===--- Generated files, as strict C99 and as C++ ----------------------------===#

add_executable(runtime-make-sources MakeSources.c)
target_link_libraries(runtime-make-sources TilecEmit)
set(generated Awkward.c Renamed.c Widths.c)
add_custom_command(OUTPUT ${generated} Awkward.h Renamed.h Widths.h Accumulate.c Accumulate.h
  COMMAND runtime-make-sources DEPENDS runtime-make-sources)

add_executable(runtime-generated-c Generated.c ${generated})
set_target_properties(runtime-generated-c PROPERTIES C_STANDARD 99)

foreach(source Generated.c ${generated})
  file(CONFIGURE OUTPUT ${source}pp CONTENT "#include \"${source}\"\n")
  list(APPEND cxxSources ${CMAKE_CURRENT_BINARY_DIR}/${source}pp)
endforeach()
add_executable(runtime-generated-cxx ${cxxSources})
add_dependencies(runtime-generated-cxx runtime-generated-c)

foreach(language c cxx)
  set(program runtime-generated-${language})
  target_include_directories(${program} PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${program} PRIVATE -Wall -Wextra -pedantic -Werror)
  target_link_libraries(${program} RuntimeStandIn)
  add_test(NAME runtime.generated-${language} COMMAND ${program})
endforeach()

#===--- One program on each device --------------------------------------------===#

add_subdirectory(cpu)

# The tests NAME-gpu, which skips without a GPU, and NAME-sim. Further
# arguments go to the program.
function(device_tests name objects)
  add_executable(runtime-${name})
  target_link_libraries(runtime-${name} ${objects})
  add_dependencies(runtime-${name} TilecSimulatorLibrary)
  foreach(device gpu sim)
    add_test(NAME runtime.${name}-${device} COMMAND runtime-${name} ${ARGN}
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(runtime.${name}-${device} PROPERTIES ENVIRONMENT TILEC_DEVICE=${device})
  endforeach()
  set_tests_properties(runtime.${name}-gpu PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

# Likewise NAME-cpu, for a program that has CPU code. It follows device_tests.
function(cpu_test name)
  add_test(NAME runtime.${name}-cpu COMMAND runtime-${name} ${ARGN})
  set_tests_properties(runtime.${name}-cpu PROPERTIES ENVIRONMENT TILEC_DEVICE=cpu)
endfunction()

add_library(CompiledObjects OBJECT Compiled.c)
tilec_add_kernels(CompiledObjects Kernels.tile OPTIONS --target gpu --target cpu)
tilec_add_kernels(CompiledObjects Kernels.tile STEM Offset
                  OPTIONS --kernel double --name offset -D BASE=1000 --target gpu --target cpu)
add_library(StreamsObjects OBJECT Streams.c Accumulate.c)
add_dependencies(StreamsObjects runtime-generated-c)
set(recorded ${CMAKE_CURRENT_BINARY_DIR}/Recorded.tmod)
add_custom_command(OUTPUT ${recorded} DEPENDS tilec Recorded.tile
  COMMAND tilec compile ${CMAKE_CURRENT_SOURCE_DIR}/Recorded.tile --no-fuse --switch split=2
    --target sm_90a --target sm_80 -o ${recorded} VERBATIM)
add_library(RecordedObjects OBJECT Recorded.c ${recorded})
add_library(ReplayedObjects OBJECT Replayed.c)
tilec_add_kernels(ReplayedObjects Replayed.tile STEM Horner
                  OPTIONS --kernel horner --no-fuse --target sm_90a --target sm_80 --target cpu)
add_library(VersionsObjects OBJECT Versions.c)
foreach(objects CompiledObjects RecordedObjects ReplayedObjects StreamsObjects VersionsObjects)
  target_include_directories(${objects} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${objects} PUBLIC TilecRuntime Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

device_tests(compiled CompiledObjects)
device_tests(versions VersionsObjects)
device_tests(embed EmbedObjects)
device_tests(examples ExampleObjects)
device_tests(streams StreamsObjects)
device_tests(recorded RecordedObjects ${recorded})
device_tests(replayed ReplayedObjects)
device_tests(cholesky CholeskyObjects 150 67)
device_tests(decoder SmallDecoderObjects 3 2)
cpu_test(compiled)
cpu_test(replayed)
cpu_test(examples)
cpu_test(cholesky 700 67)
cpu_test(decoder 3 2)

# One default module on each kind of card.
set(cards sm_80)
if(NOT TILEC_SANITIZE)
  list(APPEND cards sm_89 sm_100 sm_120)
endif()
foreach(target ${cards})
  add_test(NAME runtime.decoder-${target} COMMAND runtime-decoder 3 2)
  set_tests_properties(runtime.decoder-${target} PROPERTIES
                       ENVIRONMENT "TILEC_DEVICE=sim;TILEC_TARGET=${target}")
endforeach()

aarch64_program(cholesky CholeskyObjects CholeskyLibrary)
add_test(NAME runtime.cholesky-aarch64 COMMAND ${PROJECT_BINARY_DIR}/bin/cholesky-on-aarch64 150 67)
set_tests_properties(runtime.cholesky-aarch64 PROPERTIES ENVIRONMENT TILEC_DEVICE=cpu
                     SKIP_RETURN_CODE 77)

#===--- The libraries' boundaries --------------------------------------------===#

add_test(NAME runtime.exports COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM}
  -DINCLUDE=${PROJECT_SOURCE_DIR}/runtime/include
  -DSHARED=$<TARGET_FILE:TilecRuntimeShared> -DSTATIC=$<TARGET_FILE:TilecRuntime>
  -P ${CMAKE_CURRENT_SOURCE_DIR}/Exports.cmake)

find_path(TILEC_CUDA_INCLUDE cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
add_executable(runtime-cuda-header CudaHeader.c)
target_link_libraries(runtime-cuda-header TilecRuntime)
if(TILEC_CUDA_INCLUDE)
  target_include_directories(runtime-cuda-header SYSTEM PRIVATE ${TILEC_CUDA_INCLUDE})
endif()
add_test(NAME runtime.cuda-header COMMAND runtime-cuda-header)
set_tests_properties(runtime.cuda-header PROPERTIES SKIP_RETURN_CODE 77)
