# What `cmake --install` copies, and CPack's archive and .deb of the same.
# Nothing installed names the prefix, so the tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
foreach(folder BINDIR LIBDIR INCLUDEDIR)
  if(IS_ABSOLUTE ${CMAKE_INSTALL_${folder}})
    message(FATAL_ERROR "CMAKE_INSTALL_${folder} must be relative to the prefix")
  endif()
endforeach()

add_subdirectory(tools/installed)
set_target_properties(TilecRuntime PROPERTIES EXPORT_NAME runtime)
set_target_properties(TilecRuntimeShared PROPERTIES EXPORT_NAME runtime_shared)
install(TARGETS TilecRuntime TilecRuntimeShared TilecInstalledCompiler installed-tilec installed-opt
        EXPORT tilecTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS TilecSimulatorLibrary LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY runtime/include/ compiler/include/ TYPE INCLUDE)
set(pluginHeaders ${CMAKE_INSTALL_INCLUDEDIR}/tilec-plugin)
install(TARGETS TilecPlugin EXPORT tilecTargets INCLUDES DESTINATION ${pluginHeaders})
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/Plugins/include/ DESTINATION ${pluginHeaders})
install(FILES CHANGELOG.md LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
# The compiler holds its own copy of the kernels. These are to read and adapt.
install(DIRECTORY library TYPE DOC)
install(DIRECTORY examples/embed examples/pass DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples
        PATTERN "build*" EXCLUDE)
install(DIRECTORY examples/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples
        FILES_MATCHING REGEX "\\.(tile|py|c|h|tuning)$" PATTERN "build*" EXCLUDE)

set(packageFolder ${CMAKE_INSTALL_LIBDIR}/cmake/tilec)
write_basic_package_version_file(tilecConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT tilecTargets NAMESPACE tilec:: DESTINATION ${packageFolder})
set(packageFiles cmake/tilecConfig.cmake cmake/TilecKernels.cmake cmake/TilecPlugins.cmake)
install(FILES ${packageFiles} ${PROJECT_BINARY_DIR}/tilecConfigVersion.cmake
        DESTINATION ${packageFolder})

# The build folder is a package too, so a project can use tilec before it is installed.
export(EXPORT tilecTargets NAMESPACE tilec:: FILE tilecTargets.cmake)
foreach(file ${packageFiles})
  configure_file(${file} . COPYONLY)
endforeach()

file(RELATIVE_PATH pkgConfigToPrefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
string(REGEX REPLACE "/$" "" pkgConfigToPrefix ${pkgConfigToPrefix})
foreach(name tilec tilec-compiler tilec-plugin)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ DEB)
  set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
  set(CPACK_PACKAGE_CONTACT "The tilec project")
  set(CPACK_PACKAGE_VENDOR ${CPACK_PACKAGE_CONTACT})
  set(CPACK_PACKAGE_DESCRIPTION
      "The tilec and tilec-opt commands, the runtime and compiler libraries, and their\n\
headers. Compiling needs ptxas and libdevice from NVIDIA's CUDA toolkit.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_POST_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/InstalledSize.cmake)
  set(CPACK_SOURCE_GENERATOR "")
  include(CPack)
endif()
