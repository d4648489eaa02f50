# What a wheel holds beside the Python sources. The module and the command share one library.

target_sources(frit PRIVATE ${CMAKE_CURRENT_LIST_DIR}/arc4random.c)

# A wheel has no links, so the library's file is named for its soname.
set_property(TARGET frit PROPERTY VERSION)
set_target_properties(frit frit_python_module PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(frit_command PROPERTIES INSTALL_RPATH $ORIGIN/..)
install(TARGETS frit frit_python_module LIBRARY DESTINATION frit NAMELINK_SKIP)
install(TARGETS frit_command RUNTIME DESTINATION frit/bin)
install(FILES ${PROJECT_BINARY_DIR}/python/frit/_ops.pyi DESTINATION frit)
frit_install_package(frit)

option(FRIT_NOTICES "Add the licences of the bundled libraries, from Debian's packages" OFF)
if(FRIT_NOTICES)
  include(${CMAKE_CURRENT_LIST_DIR}/Notices.cmake)
endif()

# For machines that lack it. It keeps its soname, so that frit and PyTorch share whichever copy is
# loaded first: a renamed one would start a second pool of threads.
if(OpenMP_gomp_LIBRARY)
  file(REAL_PATH ${OpenMP_gomp_LIBRARY} libgomp)
  install(PROGRAMS ${libgomp} DESTINATION frit RENAME libgomp.so.1)
endif()
