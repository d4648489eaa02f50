add_library(frit_test_main OBJECT main.cpp)
target_include_directories(frit_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(frit_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(frit_test_main PUBLIC doctest::doctest frit_internal)
# Tests take longer to optimise than to run.
target_compile_options(frit_test_main PUBLIC $<$<CONFIG:Release>:-O0>)

# But not those that can visit billions of elements, nor the fuzzer's loops over elements.
set_source_files_properties(codegen/vector_math_test.cpp serving/large_sizes_test.cpp
  fuzz/bounds.cpp fuzz/difference.cpp fuzz/program.cpp PROPERTIES
  COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(frit_test_support STATIC ${support_sources})
target_link_libraries(frit_test_support PRIVATE frit_test_main)
# Every access of an emulated kernel goes through these.
set_source_files_properties(support/emulated_memory.cpp support/emulated_threads.cpp PROPERTIES
  COMPILE_OPTIONS -O2)
# AddressSanitizer cannot follow a jump to another stack.
set_property(SOURCE support/emulated_threads.cpp APPEND PROPERTY COMPILE_OPTIONS
  -fno-sanitize=address)
set_source_files_properties(support/files.cpp PROPERTIES
  COMPILE_DEFINITIONS FRIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# One program for each folder that holds C++ tests: tests/ir builds test_ir.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
if(NOT FRIT_BUILD_COMMAND)
  list(REMOVE_ITEM folders cli)
endif()
foreach(folder IN LISTS folders)
  file(GLOB folder_sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${folder_sources})
  target_link_libraries(test_${folder} PRIVATE frit_test_main frit_test_support)
  list(LENGTH folder_sources count)
  if(count GREATER 4)
    frit_precompile_standard_headers(test_${folder})
  endif()
  add_test(NAME ${folder} COMMAND test_${folder})
endforeach()

set_source_files_properties(frontend/op_functions_test.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)

# A process has one vector width. These are the two that a host with AVX2 would not try.
foreach(bits IN ITEMS 128 512)
  add_test(NAME fuzz_at_${bits}_bits
    COMMAND ${CMAKE_COMMAND} -E env FRIT_VECTOR_BITS=${bits} FRIT_FUZZ_SEEDS=1:600:3
            $<TARGET_FILE:test_fuzz> "--test-case=*compiled as eager,*no idle lane,*its own width")
endforeach()

add_subdirectory(driver/mock)
add_subdirectory(readers)
add_subdirectory(faults)

if(FRIT_BUILD_COMMAND)
  add_dependencies(test_cli frit_command)
  target_compile_definitions(test_cli PRIVATE FRIT_COMMAND="$<TARGET_FILE:frit_command>")
endif()
if(FRIT_BUILD_EXAMPLES)
  # Both check compiled against eager before they time anything.
  add_test(NAME demo COMMAND lstm_cell)
  add_test(NAME bench COMMAND frit_bench --only swiglu,rotary --rounds 1)
  if(TARGET kalman)
    add_test(NAME kalman COMMAND kalman)
  endif()
  # What recursed on the depth of a graph would overflow this stack.
  add_test(NAME deep_graphs COMMAND sh -c "ulimit -s 512 && exec \"$0\" \"$@\""
    $<TARGET_FILE:frit_scaling> --nodes 12000 --rounds 1 --only chain,written_rows,unrolled_loop)
  # This never ends if index expressions grow with the length of a chain of views.
  add_test(NAME view_chain COMMAND frit_scaling --nodes 400 --rounds 1 --only view_chain)
endif()

add_test(NAME exports
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:frit>
          -P ${CMAKE_CURRENT_SOURCE_DIR}/package/exports.cmake)
add_test(NAME folder_cycles
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/package/folder_cycles.cmake)
add_test(NAME unwinding
  COMMAND ${CMAKE_COMMAND} -DLIBRARY=$<TARGET_FILE:frit>
          -P ${CMAKE_CURRENT_SOURCE_DIR}/package/unwinding.cmake)
add_test(NAME dependencies
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR}
          -DGENERATOR=${CMAKE_GENERATOR} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/dependencies.cmake)
add_test(NAME subproject
  COMMAND ${CMAKE_COMMAND} -DBUILD=${CMAKE_CURRENT_BINARY_DIR}/subproject
          -DOPTION=-DFETCHCONTENT_SOURCE_DIR_FRIT=${PROJECT_SOURCE_DIR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/package/subproject.cmake)
add_test(NAME install
  COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DGENERATOR=${CMAKE_GENERATOR}
          -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS}
          -DHAS_COMMAND=${FRIT_BUILD_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/package/install.cmake)

# No test touches the user's kernel cache. The test programs make a cache of their own.
get_directory_property(all_tests TESTS)
set_tests_properties(${all_tests} PROPERTIES ENVIRONMENT FRIT_CACHE_MB=0)
