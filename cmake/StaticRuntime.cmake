# The static runtime, which models that are built ahead of time link. These lie beside libfrit, in
# the build folder and wherever it is installed:
#
#   libfrit_runtime.a, libfrit_linalg.a   for this architecture, from the objects of libfrit
#   frit-runtime/                         its sources, for other architectures
#   cmake/frit/                           the CMake package

include(CMakePackageConfigHelpers)

set(frit_package ${CMAKE_CURRENT_LIST_DIR}/package)
set(frit_stage ${PROJECT_BINARY_DIR})
set(frit_staged_sources ${frit_stage}/frit-runtime)
set(frit_architecture ${CMAKE_SYSTEM_PROCESSOR})

configure_file(${frit_package}/fritConfig.cmake.in ${frit_stage}/cmake/frit/fritConfig.cmake @ONLY)
foreach(file IN ITEMS BuiltModels.cmake RuntimeSources.cmake)
  configure_file(${frit_package}/${file} ${frit_stage}/cmake/frit/${file} COPYONLY)
endforeach()
write_basic_package_version_file(${frit_stage}/cmake/frit/fritConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)

# The hash of these files tells a runtime whether a model was built for it.
frit_list_runtime_sources(${PROJECT_SOURCE_DIR} frit_runtime_sources frit_linalg_sources)
file(GLOB_RECURSE frit_staged RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/ir/*.h ${PROJECT_SOURCE_DIR}/runtime/*.h)
list(FILTER frit_staged EXCLUDE REGEX "^runtime/gpu/")
list(APPEND frit_staged ${frit_runtime_sources} ${frit_linalg_sources} runtime/io/npz.cpp)
set(frit_runtime_id ${frit_staged_sources}/runtime/aot/runtime_id.cpp)
add_custom_command(OUTPUT ${frit_runtime_id}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DSTAGE=${frit_staged_sources}
          -DID=${frit_runtime_id} "-DFILES=${frit_staged}"
          -P ${CMAKE_CURRENT_LIST_DIR}/StageRuntime.cmake
  DEPENDS ${frit_staged} ${CMAKE_CURRENT_LIST_DIR}/StageRuntime.cmake
  COMMENT "Copying the static runtime's sources" VERBATIM)
# In a target of its own, because the other files of a target wait for its generated ones.
add_library(frit_runtime_id OBJECT ${frit_runtime_id})
set_target_properties(frit_runtime_id PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(frit PRIVATE $<BUILD_INTERFACE:frit_runtime_id>)

function(frit_install_package library_folder)
  set(files fritConfig fritConfigVersion BuiltModels RuntimeSources)
  list(TRANSFORM files REPLACE ".+" "${frit_stage}/cmake/frit/\\0.cmake")
  install(FILES ${files} DESTINATION ${library_folder}/cmake/frit)
  if(FRIT_BUILD_COMMAND)
    install(FILES $<TARGET_FILE:frit_static_runtime> $<TARGET_FILE:frit_static_linalg>
      DESTINATION ${library_folder})
    install(DIRECTORY ${frit_staged_sources} DESTINATION ${library_folder})
  endif()
endfunction()

# Only the command builds models.
if(NOT FRIT_BUILD_COMMAND)
  return()
endif()

function(frit_stage_third_party target folder)
  get_target_property(includes ${target} INTERFACE_INCLUDE_DIRECTORIES)
  list(GET includes 0 include)
  file(COPY ${include}/${folder} DESTINATION ${frit_staged_sources}/third_party NO_SOURCE_PERMISSIONS)
endfunction()
frit_stage_third_party(fmt::fmt fmt)
frit_stage_third_party(nlohmann_json::nlohmann_json nlohmann)
frit_stage_third_party(frit_xxhash xxhash.h)
foreach(file IN ITEMS fmt.cpp without_npz.cpp)
  configure_file(${frit_package}/${file} ${frit_staged_sources}/${file} COPYONLY)
endforeach()

# Sets `variable` to the objects that libfrit has for the sources.
function(frit_objects_of variable)
  list(JOIN ARGN "|" names)
  set(objects)
  foreach(layer IN ITEMS frit_ir frit_runtime)
    list(APPEND objects "$<FILTER:$<TARGET_OBJECTS:${layer}>,INCLUDE,/(${names})[.]o$>")
  endforeach()
  set(${variable} ${objects} PARENT_SCOPE)
endfunction()

frit_objects_of(frit_objects ${frit_runtime_sources})
add_library(frit_static_runtime STATIC ${frit_objects} $<TARGET_OBJECTS:frit_runtime_id>
  ${frit_package}/fmt.cpp)
target_compile_features(frit_static_runtime PRIVATE cxx_std_20)
target_include_directories(frit_static_runtime SYSTEM PRIVATE ${frit_staged_sources}/third_party)
set_target_properties(frit_static_runtime PROPERTIES POSITION_INDEPENDENT_CODE ON)

frit_find_zip_archives(frit_zip_archives)
if(frit_zip_archives)
  frit_objects_of(frit_objects runtime/io/npz.cpp)
  frit_join_libraries(${frit_stage}/frit_npz.o "${frit_objects}" ${frit_zip_archives})
  target_sources(frit_static_runtime PRIVATE ${frit_stage}/frit_npz.o)
else()
  target_sources(frit_static_runtime PRIVATE ${frit_package}/without_npz.cpp)
  target_include_directories(frit_static_runtime PRIVATE
    ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/ir/include)
endif()

frit_objects_of(frit_objects ${frit_linalg_sources})
frit_add_linalg_archive(frit_static_linalg "${frit_objects}" ${FRIT_LAPACK} ${FRIT_BLAS})

foreach(part IN ITEMS runtime linalg)
  add_dependencies(frit_static_${part} frit_ir frit_runtime)
  set_target_properties(frit_static_${part} PROPERTIES
    OUTPUT_NAME frit_${part} ARCHIVE_OUTPUT_DIRECTORY ${frit_stage})
endforeach()
