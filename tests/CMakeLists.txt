find_package(doctest REQUIRED)

add_library(frit_test_main OBJECT main.cpp)
target_include_directories(frit_test_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(frit_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)
target_link_libraries(frit_test_main PUBLIC doctest::doctest frit_internal)

# One program for each folder that holds C++ tests: tests/ir builds test_ir.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM sources REPLACE "/.*" "" OUTPUT_VARIABLE folders)
list(REMOVE_DUPLICATES folders)
foreach(folder IN LISTS folders)
  file(GLOB folder_sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${folder_sources})
  target_link_libraries(test_${folder} PRIVATE frit_test_main)
  add_test(NAME ${folder} COMMAND test_${folder})
endforeach()
