# A build that lacks several things names them all at once, with the command that installs them.
set(work ${BUILD}/tests/dependencies)
file(REMOVE_RECURSE ${work})

function(expect_refusal)
  cmake_parse_arguments(PARSE_ARGV 0 "" "" "" "ENVIRONMENT;OPTIONS;SAYING")
  execute_process(COMMAND ${CMAKE_COMMAND} -E env ${_ENVIRONMENT}
    ${CMAKE_COMMAND} -S ${SOURCE} -B ${work}/build -G ${GENERATOR} ${_OPTIONS}
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE errors)
  string(REGEX MATCHALL "CMake Error" count "${errors}")
  if(status EQUAL 0 OR NOT count STREQUAL "CMake Error")
    message(FATAL_ERROR "expected one error, got:\n${errors}")
  endif()
  foreach(words IN LISTS _SAYING)
    if(NOT errors MATCHES "${words}")
      message(FATAL_ERROR "expected \"${words}\" in:\n${errors}")
    endif()
  endforeach()
endfunction()

expect_refusal(ENVIRONMENT CXX=${work}/no-compiler SAYING "install g\\+\\+ llvm-22-dev .*libfmt-dev")

# The same folder, as after the compiler has been installed.
expect_refusal(
  OPTIONS -DCMAKE_DISABLE_FIND_PACKAGE_LLVM=ON -DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON
          -DCMAKE_DISABLE_FIND_PACKAGE_CLI11=ON
  SAYING "LLVM 19 to 22\n" "sudo apt-get install llvm-22-dev libfmt-dev libcli11-dev\n")

file(WRITE ${work}/llvm/LLVMConfig.cmake "")
file(WRITE ${work}/llvm/LLVMConfigVersion.cmake "set(PACKAGE_VERSION 18.1.8)")
expect_refusal(OPTIONS -UCMAKE_DISABLE_* -DLLVM_DIR=${work}/llvm
  SAYING "holds 18\\.1\\.8" "sudo apt-get install llvm-22-dev\n")

file(REMOVE_RECURSE ${work})
