# The library exports namespace frit and nothing else, so no other LLVM can bind to ours.
execute_process(COMMAND ${NM} --dynamic --defined-only --format=posix ${LIBRARY}
  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" symbols "${table}")
if(NOT symbols)
  message(FATAL_ERROR "${LIBRARY} exports nothing")
endif()

list(FILTER symbols EXCLUDE REGEX "^_Z(T[ISV])?NK?[RO]?4frit")
if(symbols)
  list(SUBLIST symbols 0 10 first)
  list(JOIN first "\n" first)
  message(FATAL_ERROR "${LIBRARY} exports symbols outside namespace frit:\n${first}")
endif()
