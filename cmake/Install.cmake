include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(frit_package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/frit)

install(TARGETS frit EXPORT frit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ir/include/ frontend/include/ TYPE INCLUDE)
if(FRIT_BUILD_COMMAND)
  file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(frit_command PROPERTIES INSTALL_RPATH $ORIGIN/${library_folder})
  install(TARGETS frit_command)
endif()

# Consumers need no other package, so the exported target is the whole of the configuration.
install(EXPORT frit NAMESPACE frit:: FILE fritConfig.cmake DESTINATION ${frit_package_folder})
write_basic_package_version_file(fritConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fritConfigVersion.cmake DESTINATION ${frit_package_folder})
