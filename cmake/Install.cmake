include(GNUInstallDirs)

install(TARGETS frit EXPORT frit INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ir/include/ frontend/include/ TYPE INCLUDE)
if(FRIT_BUILD_COMMAND)
  file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(frit_command PROPERTIES INSTALL_RPATH $ORIGIN/${library_folder})
  install(TARGETS frit_command)
endif()

install(EXPORT frit NAMESPACE frit:: FILE fritTargets.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/frit)
frit_install_package(${CMAKE_INSTALL_LIBDIR})
