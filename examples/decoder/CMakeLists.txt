# decoder_objects(NAME SIZES size=value... [OPTIONS ...]): the program at those sizes.
function(decoder_objects name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SIZES;OPTIONS")
  add_library(${name} OBJECT decoder.c main.c)
  target_compile_definitions(${name} PRIVATE ${arg_SIZES})
  list(TRANSFORM arg_SIZES PREPEND -D)
  tilec_add_kernels(${name} layer.tile OPTIONS --kernel layer ${everyDevice} ${arg_SIZES} ${arg_OPTIONS})
  target_link_libraries(${name} PUBLIC m)
endfunction()

if(NOT TILEC_SANITIZE)
  decoder_objects(DecoderObjects SIZES WIDTH=4096 HIDDEN=14336 HEADS=32 GROUPS=8 HEAD=128)
  add_executable(decoder)
  target_link_libraries(decoder DecoderObjects)
endif()

# The tests link a small one.
decoder_objects(SmallDecoderObjects SIZES WIDTH=136 HIDDEN=200 HEADS=6 GROUPS=2 HEAD=32
                OPTIONS -DBM=64 -DBN=64 -DBK=64)
