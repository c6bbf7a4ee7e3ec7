# The compiler as it is installed. LLVM is most of its size, so one library holds
# the compiler's API and both commands, and the executables only call into it.
# They are built under installed/, laid out as in a prefix.

set(prefix ${PROJECT_BINARY_DIR}/installed)
set(versionScripts ${PROJECT_SOURCE_DIR}/compiler/exports.map
                   ${CMAKE_CURRENT_SOURCE_DIR}/commands.map)

add_library(TilecInstalledCompiler SHARED)
target_link_libraries(TilecInstalledCompiler PRIVATE TilecCompilerApi TilecCommand TilecOptCommand)
foreach(script ${versionScripts})
  target_link_options(TilecInstalledCompiler PRIVATE LINKER:--version-script=${script})
endforeach()
# Folding identical functions saves an eighth, so none may be told apart by address.
target_link_options(TilecInstalledCompiler PRIVATE LINKER:--no-undefined LINKER:--icf=all
                    LINKER:-O2 $<$<CONFIG:Release,MinSizeRel>:-s>)
set_target_properties(TilecInstalledCompiler PROPERTIES
  OUTPUT_NAME tilec-compiler EXPORT_NAME compiler SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${prefix}/${CMAKE_INSTALL_LIBDIR} LINK_DEPENDS "${versionScripts}")

file(RELATIVE_PATH binToLib /${CMAKE_INSTALL_BINDIR} /${CMAKE_INSTALL_LIBDIR})
function(installed_command exportName fileName function)
  tilec_command(installed-${exportName} ${function} TilecInstalledCompiler)
  set_target_properties(installed-${exportName} PROPERTIES
    OUTPUT_NAME ${fileName} EXPORT_NAME ${exportName}
    RUNTIME_OUTPUT_DIRECTORY ${prefix}/${CMAKE_INSTALL_BINDIR}
    INSTALL_RPATH $ORIGIN/${binToLib} BUILD_WITH_INSTALL_RPATH ON)
endfunction()
installed_command(tilec tilec tilecCommandMain)
installed_command(opt tilec-opt tilecOptMain)
