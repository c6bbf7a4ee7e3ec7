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

set(table ${PROJECT_SOURCE_DIR}/include/tilec/IR/Ops.def)
set(check ${CMAKE_CURRENT_SOURCE_DIR}/CheckOps.cmake)
add_custom_command(
  OUTPUT ops.checked
  COMMAND ${CMAKE_COMMAND} -DOPS=op-decls.inc -DTABLE=${table} -P ${check}
  COMMAND ${CMAKE_COMMAND} -E touch ops.checked
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/op-decls.inc ${table} ${check})

add_library(TilecBindings STATIC Dialect.cpp Passes.cpp ${generated} ops.checked)
target_include_directories(TilecBindings PUBLIC ${PROJECT_SOURCE_DIR}/include
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(TilecBindings PRIVATE -O1)
target_link_libraries(TilecBindings PUBLIC TilecMlir)
