# Installs frit, moves the prefix, and builds and runs a program against it.
set(work ${BUILD}/tests/package)
set(prefix ${work}/prefix)

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

file(REMOVE_RECURSE ${work})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/staged)
file(RENAME ${work}/staged ${prefix})

# Our dependencies are installed on this machine too, so a leak would not fail to compile.
file(GLOB_RECURSE installed ${prefix}/*.h ${prefix}/*.cmake)
# The sources of the static runtime bring their own copies.
list(FILTER installed EXCLUDE REGEX /frit-runtime/)
foreach(file IN LISTS installed)
  file(STRINGS ${file} leaks REGEX "#include .(llvm|fmt|nlohmann|omp)|fmt::|OpenMP::|LLVM[A-Z]")
  if(leaks)
    message(FATAL_ERROR "${file} needs one of frit's own dependencies: ${leaks}")
  endif()
endforeach()

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${work}/consumer -G ${GENERATOR}
    -DCMAKE_PREFIX_PATH=${prefix} -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${work}/consumer)
run(${work}/consumer/consumer)
if(HAS_COMMAND)
  run(${prefix}/bin/frit --version)
endif()
file(REMOVE_RECURSE ${work})
