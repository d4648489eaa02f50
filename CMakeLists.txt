cmake_minimum_required(VERSION 3.25)

file(STRINGS frontend/include/frit/version.h frit_version REGEX "^#define FRIT_VERSION_")
list(TRANSFORM frit_version REPLACE ".* " "")
list(JOIN frit_version . frit_version)
project(frit VERSION ${frit_version} LANGUAGES NONE)

include(cmake/Compiler.cmake)

option(FRIT_BUILD_COMMAND "Build the frit command" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_EXAMPLES "Build the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_BUILD_PYTHON "Build the Python package" OFF)
option(FRIT_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(FRIT_CROSS_BACKEND "Let `frit build` make code for AArch64" ${FRIT_BUILD_COMMAND})

include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Page.cmake)

frit_add_layer(ir USES fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
frit_add_layer(passes USES frit_ir)
frit_add_layer(runtime USES frit_ir
  PRIVATE OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json frit_xxhash)
frit_add_layer(codegen USES frit_ir frit_runtime PRIVATE frit_llvm frit_xxhash)
frit_add_layer(frontend USES frit_ir frit_passes frit_runtime frit_codegen frit_dlpack
  PRIVATE frit_xxhash EXCLUDE cli python)
frit_check_folders(ir passes runtime codegen frontend)
target_link_libraries(frit_runtime INTERFACE frit_lapack ${FRIT_MINIZIP})
# See runtime/core/fork.cpp.
target_link_options(frit_runtime INTERFACE
  LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)
# See runtime/core/exit.cpp.
target_link_options(frit_runtime INTERFACE LINKER:--wrap=__cxa_atexit,-z,nodelete)
frit_embed_page(frit_frontend)
frit_generate_op_functions(frit_frontend)
frit_add_library(ir passes runtime codegen frontend)
include(cmake/StaticRuntime.cmake)

if(FRIT_BUILD_COMMAND)
  add_subdirectory(frontend/cli)
endif()
if(FRIT_BUILD_PYTHON)
  add_subdirectory(frontend/python)
endif()
if(SKBUILD)
  include(cmake/Wheel.cmake)
else()
  include(cmake/Install.cmake)
endif()
if(FRIT_BUILD_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench/cpp)
endif()
if(FRIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
