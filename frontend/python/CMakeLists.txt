find_package(nanobind CONFIG REQUIRED)

# The build folder holds an importable package: the module, links to the sources, the stubs of the
# ops, the command, and the metadata through which PyTorch finds the backend.
set(root ${PROJECT_BINARY_DIR}/python)
set(package ${root}/frit)
file(MAKE_DIRECTORY ${package})
file(GLOB links ${package}/*)
foreach(link IN LISTS links)
  # Its source has been moved or deleted.
  if(NOT EXISTS ${link})
    file(REMOVE ${link})
  endif()
endforeach()
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/frit frit/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/frit/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
set(metadata ${root}/frit-${PROJECT_VERSION}.dist-info)
file(WRITE ${metadata}/METADATA "Metadata-Version: 2.1\nName: frit\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${metadata}/entry_points.txt
  "[torch_dynamo_backends]\nfrit = frit.backend:compile_graph\n")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(frit_python_module NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN frit ${sources})
target_link_libraries(frit_python_module PRIVATE frit_internal Python::NumPy)
# See process.cpp.
target_link_options(frit_python_module PRIVATE
  LINKER:--wrap=__gxx_personality_v0,--wrap=PyGILState_Ensure)
set_target_properties(frit_python_module PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

file(GLOB python_sources CONFIGURE_DEPENDS frit/*.py frit/_calls/*.py)
add_custom_command(OUTPUT ${package}/_ops.pyi
  COMMAND ${CMAKE_COMMAND} -E env --modify PYTHONPATH=path_list_prepend:${root} ${Python_EXECUTABLE} -P
          ${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py ${package}/_ops.pyi
  DEPENDS frit_python_module frit write_stubs.py ${python_sources})
add_custom_target(frit_python ALL DEPENDS ${package}/_ops.pyi)
