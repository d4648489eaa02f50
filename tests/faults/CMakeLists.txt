# Nothing that is installed can plant a fault, so the tests link their own command and module.
add_library(frit_plant_on_load OBJECT plant_on_load.cpp)
target_include_directories(frit_plant_on_load PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(frit_plant_on_load PUBLIC frit_test_support frit_internal)
set_target_properties(frit_plant_on_load PROPERTIES POSITION_INDEPENDENT_CODE ON)

if(FRIT_BUILD_COMMAND)
  add_executable(frit_with_faults $<TARGET_OBJECTS:frit_command>)
  target_link_libraries(frit_with_faults PRIVATE frit_plant_on_load)
  add_dependencies(test_cli frit_with_faults)
  target_compile_definitions(test_cli PRIVATE FRIT_WITH_FAULTS="$<TARGET_FILE:frit_with_faults>")
endif()

if(FRIT_BUILD_PYTHON)
  add_library(frit_planted_faults MODULE)
  target_link_libraries(frit_planted_faults PRIVATE frit_plant_on_load)
  set_target_properties(frit_planted_faults PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
endif()
