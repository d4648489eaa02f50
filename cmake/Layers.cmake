# Contraction is off because eager is the reference: a * b + c must round twice.
add_library(frit_flags INTERFACE)
target_compile_features(frit_flags INTERFACE cxx_std_20)
target_compile_options(frit_flags INTERFACE
  -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition)
# clang warns of what libstdc++ 12's own stable_sort calls.
target_compile_options(frit_flags INTERFACE $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
# lld keeps the unwind entry of an empty function, and it then hides that of the next function: an
# exception that passes through that one ends the process.
target_link_options(frit_flags INTERFACE -fuse-ld=bfd)

# Parsing these is a third of the time that a file takes to compile.
function(frit_precompile_standard_headers target)
  set(headers algorithm array atomic cmath deque functional map memory mutex numeric optional ranges
    span string unordered_map unordered_set variant vector fmt/core.h)
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  target_precompile_headers(${target} PRIVATE ${headers})
  # Without this, ccache cannot tell which precompiled header a file used.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
endfunction()

# A layer's include path holds a link to its own folder and nothing else, so including a header of
# a layer that is not named in USES fails to compile.
function(frit_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;PRIVATE;EXCLUDE")
  set(folder ${PROJECT_SOURCE_DIR}/${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  foreach(excluded IN LISTS layer_EXCLUDE)
    file(GLOB_RECURSE excluded_sources ${folder}/${excluded}/*.cpp)
    list(REMOVE_ITEM sources ${excluded_sources})
  endforeach()

  set(include_root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${folder} ${include_root}/${name} SYMBOLIC)

  add_library(frit_${name} OBJECT ${sources})
  set_target_properties(frit_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE CXX)
  target_include_directories(frit_${name} PUBLIC ${include_root} ${folder}/include)
  target_link_libraries(frit_${name} PUBLIC frit_flags ${layer_USES} PRIVATE ${layer_PRIVATE})
  frit_precompile_standard_headers(frit_${name})
endfunction()

# Makes the build of each of these layers fail if two of its folders include each other.
function(frit_check_folders)
  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckFolders.cmake)
  foreach(name IN LISTS ARGN)
    set(stamp ${PROJECT_BINARY_DIR}/layers/${name}.checked)
    set(folder ${PROJECT_SOURCE_DIR}/${name})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
    add_custom_command(OUTPUT ${stamp}
      COMMAND ${CMAKE_COMMAND} -DFOLDER=${folder} -P ${script}
      COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
      DEPENDS ${script} ${sources} COMMENT "Checking the folders of ${name}/" VERBATIM)
    target_sources(frit_${name} PRIVATE ${stamp})
  endforeach()
endfunction()

# Adds the bodies of the ops' C++ functions to a target.
function(frit_generate_op_functions target)
  set(script ${PROJECT_SOURCE_DIR}/cmake/OpFunctions.cmake)
  set(output ${PROJECT_BINARY_DIR}/generated/op_functions)
  file(GLOB inputs CONFIGURE_DEPENDS
    ${PROJECT_SOURCE_DIR}/frontend/include/frit/ops/*.h ${PROJECT_SOURCE_DIR}/frontend/ops/*.cpp)
  add_custom_command(OUTPUT ${output}.cpp ${output}.inc
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${output} -P ${script}
    DEPENDS ${script} ${inputs} COMMENT "Writing the C++ functions of the ops" VERBATIM)
  target_sources(${target} PRIVATE ${output}.cpp)
endfunction()

# `frit` is what users link. `frit_internal` adds the layers' own headers, for tests and tools.
function(frit_add_library)
  list(TRANSFORM ARGN PREPEND frit_ OUTPUT_VARIABLE layers)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_library(frit SHARED)
  add_library(frit::frit ALIAS frit)
  target_link_libraries(frit PRIVATE "$<BUILD_INTERFACE:${layers}>")
  target_compile_features(frit PUBLIC cxx_std_20)
  target_include_directories(frit INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/ir/include>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/frontend/include>)
  # The build id keeps one build from reading another's kernels in the disk cache.
  target_link_options(frit PRIVATE LINKER:--build-id
    LINKER:--version-script=${exports} LINKER:--gc-sections LINKER:-Bsymbolic-functions)
  set_target_properties(frit PROPERTIES LINK_DEPENDS ${exports}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

  list(TRANSFORM ARGN PREPEND ${PROJECT_BINARY_DIR}/layers/ OUTPUT_VARIABLE include_roots)
  add_library(frit_internal INTERFACE)
  target_include_directories(frit_internal INTERFACE ${include_roots})
  target_link_libraries(frit_internal INTERFACE frit frit_flags frit_dlpack fmt::fmt)
endfunction()
