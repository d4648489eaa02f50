add_executable(frit_command commands.cpp comparing.cpp inputs.cpp main.cpp minimize.cpp)
target_link_libraries(frit_command PRIVATE frit_internal CLI11::CLI11)
add_dependencies(frit_command frit_static_runtime frit_static_linalg)

set_target_properties(frit_command PROPERTIES
  OUTPUT_NAME frit
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
