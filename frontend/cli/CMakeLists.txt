find_package(CLI11 REQUIRED)

add_executable(frit_command commands.cpp inputs.cpp main.cpp)
target_link_libraries(frit_command PRIVATE frit_internal CLI11::CLI11)

file(RELATIVE_PATH library_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(frit_command PROPERTIES
  OUTPUT_NAME frit
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH $ORIGIN/${library_folder})
install(TARGETS frit_command)
