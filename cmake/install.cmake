# What `cmake --install` and the Debian package hold. Paths within it are relative, so any prefix will do.
include(CMakePackageConfigHelpers)

function(install_library library export_name description)
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                        EXPORT_NAME ${export_name})
  install(TARGETS ${library} EXPORT tegula INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

  cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
             OUTPUT_VARIABLE prefix_from_here)
  cmake_path(APPEND includedir "\${prefix}" ${CMAKE_INSTALL_INCLUDEDIR})
  cmake_path(APPEND libdir "\${prefix}" ${CMAKE_INSTALL_LIBDIR})
  configure_file(cmake/library.pc.in ${library}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${library}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

install(EXPORT tegula NAMESPACE tegula:: FILE tegulaConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tegula)
write_basic_package_version_file(tegulaConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tegulaConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/tegula)
install(FILES LICENSE TYPE DOC RENAME copyright)

install_library(tegula_layout layout "Linear layouts of GPU tensors")
if(TEGULA_LAYOUT_ONLY)
  install(FILES include/tegula/layout.h include/tegula/tegula.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tegula)
  return()
endif()

install_library(tegula tegula "${PROJECT_DESCRIPTION}")
install(DIRECTORY include/tegula TYPE INCLUDE)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE libraries)
set_target_properties(tegula_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries}")
install(TARGETS tegula_cli)

install(FILES README.md CHANGELOG.md NOTICE.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
cmake_path(APPEND notices "\${CMAKE_INSTALL_PREFIX}" ${CMAKE_INSTALL_DOCDIR} third-party)
install(CODE "include([[${PROJECT_SOURCE_DIR}/cmake/third_party.cmake]])
              install_notices(\"${notices}\" ${LINKED_ARCHIVES})")

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The tegula developers")
set(CPACK_PACKAGE_DESCRIPTION "The tegula command, and the C library with its headers.")
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                                WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
# A C compiler links stand-alone models.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | c-compiler, libc6-dev")
include(CPack)
