# The build's check passes folders that include each other one way, and names a cycle of three.
cmake_minimum_required(VERSION 3.25)

set(layer ${BUILD}/tests/folder_cycles/layer)
file(REMOVE_RECURSE ${layer})

function(check_folders)
  execute_process(COMMAND ${CMAKE_COMMAND} -DFOLDER=${layer} -P ${SOURCE}/cmake/CheckFolders.cmake
    RESULT_VARIABLE status ERROR_VARIABLE errors)
  return(PROPAGATE status errors)
endfunction()

file(WRITE ${layer}/a/a.h "#include \"layer/b/b.h\"\n")
file(WRITE ${layer}/b/b.h "#include \"layer/c/c.h\"\n")
file(WRITE ${layer}/c/c.h "")
check_folders()
if(NOT status EQUAL 0)
  message(FATAL_ERROR "refused folders with no cycle:\n${errors}")
endif()

file(WRITE ${layer}/c/c.cpp "#include \"layer/a/a.h\"\n")
check_folders()
if(status EQUAL 0 OR NOT errors MATCHES "layer/c/c.cpp includes layer/a/a.h")
  message(FATAL_ERROR "expected the cycle to be named, got:\n${errors}")
endif()
