# No unwind entry is empty, since it could hide the entry of the function that follows it.
execute_process(COMMAND readelf --debug-dump=frames ${LIBRARY} COMMAND grep " FDE "
  OUTPUT_VARIABLE entries COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "pc=[0-9a-f]+\\.+[0-9a-f]+" ranges "${entries}")
if(NOT ranges)
  message(FATAL_ERROR "${LIBRARY} has no unwind entries")
endif()

foreach(range IN LISTS ranges)
  if(range MATCHES "pc=([0-9a-f]+)\\.+([0-9a-f]+)" AND CMAKE_MATCH_1 STREQUAL CMAKE_MATCH_2)
    message(FATAL_ERROR "${LIBRARY} has an empty unwind entry at ${CMAKE_MATCH_1}")
  endif()
endforeach()
