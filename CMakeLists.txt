cmake_minimum_required(VERSION 3.25)
project(frit VERSION 0.1.0 LANGUAGES C CXX)

option(FRIT_BUILD_COMMAND "Build the frit command" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_EXAMPLES "Build the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

frit_add_layer(ir USES fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
frit_add_layer(passes USES frit_ir)
frit_add_layer(runtime USES frit_ir PRIVATE OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json)
frit_add_layer(codegen USES frit_ir frit_runtime PRIVATE frit_llvm)
frit_add_layer(frontend USES frit_ir frit_passes frit_runtime frit_codegen EXCLUDE cli python)
frit_add_library(ir passes runtime codegen frontend)

include(cmake/Install.cmake)

if(FRIT_BUILD_COMMAND)
  add_subdirectory(frontend/cli)
endif()
if(FRIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(FRIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
