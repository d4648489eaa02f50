# The functions that the CMakeLists.txt of a model from `frit build` calls.

# Makes a library of NAME.o and NAME.h in the current folder. Its property FRIT_WEIGHTS is the path
# of NAME.weights. With LINALG, the model calls LAPACK.
function(frit_add_model name architecture)
  cmake_parse_arguments(PARSE_ARGV 2 model LINALG "" "")
  frit_require_architecture(${name} ${architecture})
  set(stem "${CMAKE_CURRENT_SOURCE_DIR}/${name}")
  add_library(${name} STATIC "${stem}.o")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX FRIT_WEIGHTS "${stem}.weights")
  # Only for includes in quotes, so that a model named "math" does not hide <math.h>.
  target_compile_options(${name} INTERFACE "-iquote${CMAKE_CURRENT_SOURCE_DIR}")

  frit_find_runtime(${architecture} ${model_LINALG})
  if(model_LINALG)
    target_link_libraries(${name} INTERFACE frit::linalg)
  endif()
  target_link_libraries(${name} INTERFACE frit::runtime)
endfunction()

# Makes a program that runs the model, and takes -i and -o as `frit run` does.
function(frit_add_runner target model)
  get_target_property(weights ${model} FRIT_WEIGHTS)
  string(REGEX REPLACE "[\\\"?]" "\\\\\\0" weights "${weights}")
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp")
  file(CONFIGURE OUTPUT "${source}" @ONLY CONTENT [[#include "@model@.h"

int main(int argc, char** argv) {
  return frit_main(&@model@_program, "@weights@", argc, argv);
}
]])
  add_executable(${target} "${source}")
  target_link_libraries(${target} PRIVATE ${model})
  target_link_options(${target} PRIVATE LINKER:--gc-sections)
endfunction()

function(frit_require_architecture name architecture)
  include(CheckCXXSymbolExists)
  set(CMAKE_REQUIRED_QUIET ON)
  check_cxx_symbol_exists(__${architecture}__ "" FRIT_COMPILES_FOR_${architecture})
  if(NOT FRIT_COMPILES_FOR_${architecture})
    message(FATAL_ERROR "${name} was built for ${architecture}, but ${CMAKE_CXX_COMPILER} compiles "
      "for another architecture. Configure a new build folder with a cross compiler, as in\n"
      "  -DCMAKE_CXX_COMPILER=${architecture}-linux-gnu-g++")
  endif()
endfunction()

# Defines frit::runtime and, if it is wanted, frit::linalg. They are the package's own archives if
# those are for this architecture. Otherwise they are compiled from the package's sources.
function(frit_find_runtime architecture wants_linalg)
  cmake_path(SET libraries NORMALIZE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../..")
  set(root "${libraries}frit-runtime")
  if(NOT EXISTS "${root}")
    message(FATAL_ERROR "This frit has no static runtime: it was built without FRIT_BUILD_COMMAND")
  endif()
  get_property(own_architecture GLOBAL PROPERTY frit_runtime_architecture)
  if(NOT architecture STREQUAL own_architecture OR FRIT_COMPILE_RUNTIME)
    frit_compile_runtime("${root}" ${wants_linalg})
  elseif(NOT TARGET frit::runtime)
    foreach(part IN ITEMS runtime linalg)
      add_library(frit::${part} STATIC IMPORTED GLOBAL)
      set_target_properties(frit::${part} PROPERTIES
        IMPORTED_LOCATION "${libraries}libfrit_${part}.a" IMPORTED_LINK_INTERFACE_LANGUAGES CXX)
    endforeach()
    get_property(openmp GLOBAL PROPERTY frit_runtime_libraries)
    # As flags, since a model may have the name of one of them.
    list(TRANSFORM openmp PREPEND -l)
    target_include_directories(frit::runtime INTERFACE "${root}/runtime/include")
    target_link_libraries(frit::runtime INTERFACE ${openmp})
    target_link_libraries(frit::linalg INTERFACE frit::runtime)
  endif()
endfunction()

function(frit_compile_runtime root wants_linalg)
  include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RuntimeSources.cmake")
  frit_list_runtime_sources("${root}" runtime_sources linalg_sources)
  if(NOT TARGET frit::runtime)
    frit_add_runtime_part(frit_static_runtime STATIC "${root}" ${runtime_sources} fmt.cpp)
    frit_find_zip_archives(zip_archives)
    if(zip_archives)
      target_sources(frit_static_runtime PRIVATE "${root}/runtime/io/npz.cpp")
      target_link_libraries(frit_static_runtime INTERFACE ${zip_archives})
    else()
      target_sources(frit_static_runtime PRIVATE "${root}/without_npz.cpp")
    endif()
    target_include_directories(frit_static_runtime SYSTEM INTERFACE "${root}/runtime/include")
    target_link_options(frit_static_runtime INTERFACE -fopenmp)
    add_library(frit::runtime ALIAS frit_static_runtime)
  endif()
  if(wants_linalg AND NOT TARGET frit::linalg)
    find_library(FRIT_LAPACK liblapack.a PATH_SUFFIXES lapack)
    find_library(FRIT_BLAS libblas.a PATH_SUFFIXES blas)
    if(NOT FRIT_LAPACK OR NOT FRIT_BLAS)
      message(FATAL_ERROR "This model calls LAPACK. Set FRIT_LAPACK and FRIT_BLAS to the static "
        "reference libraries for its architecture. On Debian 12, for AArch64:\n"
        "  sudo dpkg --add-architecture arm64 && sudo apt-get update\n"
        "  sudo apt-get install liblapack-dev:arm64 libblas-dev:arm64")
    endif()
    frit_add_runtime_part(frit_linalg_objects OBJECT "${root}" ${linalg_sources})
    # CMake counts the precompiled header among the objects.
    set(objects "$<FILTER:$<TARGET_OBJECTS:frit_linalg_objects>,INCLUDE,[.]o$>")
    frit_add_linalg_archive(frit_static_linalg "${objects}" ${FRIT_LAPACK} ${FRIT_BLAS})
    add_dependencies(frit_static_linalg frit_linalg_objects)
    target_link_libraries(frit_static_linalg INTERFACE frit::runtime)
    add_library(frit::linalg ALIAS frit_static_linalg)
  endif()
endfunction()

# The runtime is optimised whatever the build type is, and its results must not depend on the
# user's floating-point flags.
function(frit_add_runtime_part target kind root)
  list(TRANSFORM ARGN PREPEND "${root}/")
  add_library(${target} ${kind} ${ARGN})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PRIVATE cxx_std_20)
  target_compile_options(${target} PRIVATE -O2 -fopenmp -fno-fast-math -ffp-contract=off
    -ffunction-sections -fdata-sections -Wno-psabi)
  target_include_directories(${target} PRIVATE "${root}" "${root}/ir/include"
    "${root}/runtime/include")
  target_include_directories(${target} SYSTEM PRIVATE "${root}/third_party")
  target_precompile_headers(${target} PRIVATE <algorithm> <filesystem> <functional> <map> <memory>
    <optional> <span> <string> <unordered_map> <variant> <vector> <fmt/core.h>)
endfunction()
