# Configures, in BUILD, a project that has frit inside it. Nothing of frit's but the library and its
# public headers may reach that project.
file(REMOVE_RECURSE ${BUILD})
execute_process(COMMAND ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/fetcher -B ${BUILD} -G Ninja
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON ${OPTION} COMMAND_ERROR_IS_FATAL ANY)

function(expect_none file pattern)
  file(STRINGS ${BUILD}/${file} leaks REGEX "${pattern}")
  if(leaks)
    message(FATAL_ERROR "${file} holds ${leaks}")
  endif()
endfunction()

expect_none(CMakeCache.txt "^CMAKE_BUILD_TYPE:.*=.|^FRIT_BUILD_.*=ON")
expect_none(compile_commands.json "CMakeFiles/(test_|frit_command|frit_bench|lstm_cell)")
expect_none(compile_commands.json "\"command\".* (-W|-f|-D|-O|-isystem|-I[^ ]*layers).*consumer.dir")

file(STRINGS ${BUILD}/compile_commands.json commands REGEX "\"command\".*consumer.dir")
if(NOT commands MATCHES "frontend/include")
  message(FATAL_ERROR "the consumer does not see frit's headers: ${commands}")
endif()
