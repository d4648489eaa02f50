find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The build folder holds an importable package: the module, links to the sources, the stubs of the
# ops, and the metadata through which PyTorch finds the backend.
set(root ${PROJECT_BINARY_DIR}/python)
set(package ${root}/frit)
file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/frit/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
set(metadata ${root}/frit-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: frit\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[torch_dynamo_backends]\nfrit = frit.backend:compile_graph\n")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(frit_python_module NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN frit ${sources})
target_link_libraries(frit_python_module PRIVATE frit_internal Python::NumPy)
set_target_properties(frit_python_module PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

file(GLOB python_sources CONFIGURE_DEPENDS frit/*.py)
add_custom_command(OUTPUT ${package}/_ops.pyi
  COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:${root} ${Python_EXECUTABLE} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py ${package}/_ops.pyi
  DEPENDS frit_python_module frit write_stubs.py ${python_sources})
add_custom_target(frit_python ALL DEPENDS ${package}/_ops.pyi)

# A wheel holds the library beside the module. It has no links, so the file takes the soname.
if(SKBUILD)
  install(TARGETS frit_python_module LIBRARY DESTINATION frit COMPONENT python)
  install(FILES ${package}/_ops.pyi DESTINATION frit COMPONENT python)
  install(PROGRAMS $<TARGET_FILE:frit> DESTINATION frit RENAME $<TARGET_SONAME_FILE_NAME:frit>
    COMPONENT python)
  target_link_options(frit PRIVATE -s)
endif()
