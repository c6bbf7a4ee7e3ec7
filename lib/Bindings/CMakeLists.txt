set(definitions ${PROJECT_SOURCE_DIR}/include/tilec/Dialect)
file(GLOB definitionFiles ${definitions}/*.td)
foreach(kind dialect typedef attrdef op)
  foreach(part decls defs)
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${kind}-${part}.inc)
    add_custom_command(
      OUTPUT ${output}
      COMMAND ${TILEC_LLVM_ROOT}/bin/mlir-tblgen -gen-${kind}-${part}
              -I${PROJECT_SOURCE_DIR}/include -I${TILEC_LLVM_ROOT}/include
              ${definitions}/TileGpuOps.td -o ${output}
      DEPENDS ${definitionFiles})
    list(APPEND generated ${output})
  endforeach()
endforeach()

add_library(TilecBindings STATIC Dialect.cpp Passes.cpp ${generated})
target_include_directories(TilecBindings PUBLIC ${PROJECT_SOURCE_DIR}/include
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(TilecBindings PRIVATE -O1)
target_link_libraries(TilecBindings PUBLIC TilecMlir)
