# What the static runtime is made of. frit's own build reads this, and so does a user's build that
# compiles the runtime for another architecture.

# Sets `runtime` and `linalg` to the sources of the two archives, as paths from `root`.
function(frit_list_runtime_sources root runtime linalg)
  file(GLOB_RECURSE sources RELATIVE ${root}
    ${root}/ir/sizes/*.cpp ${root}/ir/types/*.cpp ${root}/runtime/aot/*.cpp
    ${root}/runtime/core/*.cpp ${root}/runtime/cpu/*.cpp ${root}/runtime/io/*.cpp)
  list(APPEND sources ir/base/device.cpp ir/base/dtypes.cpp ir/base/free_ranges.cpp
    ir/format/json.cpp ir/format/size_text.cpp ir/program/program.cpp runtime/eager/elements.cpp)
  list(REMOVE_ITEM sources runtime/core/exit.cpp runtime/core/write_watch.cpp runtime/io/npz.cpp)

  set(of_linalg ${sources})
  list(FILTER of_linalg INCLUDE REGEX "^runtime/cpu/linalg")
  list(REMOVE_ITEM sources ${of_linalg})
  set(${runtime} ${sources} PARENT_SCOPE)
  set(${linalg} ${of_linalg} ir/ops/linalg_methods.cpp PARENT_SCOPE)
endfunction()

# See runtime/cpu/linalg/lapack_imports.cpp.
set(frit_wrapped_blas sgemm dgemm cgemm zgemm sgemv dgemv ssymv dsymv ssyrk dsyrk ssyr2k dsyr2k
  strsm dtrsm strmm dtrmm sger dger ssyr2 dsyr2 snrm2 dnrm2)
list(TRANSFORM frit_wrapped_blas REPLACE ".+" "-Wl,--wrap=\\0_")

# An archive of one object, which holds `objects` and what they need of LAPACK and BLAS. The names
# of those two are hidden, so a program may link another BLAS as well.
function(frit_add_linalg_archive target objects lapack blas)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/${target}.o)
  add_custom_command(OUTPUT ${joined}
    COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -fuse-ld=bfd ${frit_wrapped_blas} "${objects}"
            ${lapack} ${blas} -o ${joined}
    COMMAND ${CMAKE_OBJCOPY} --strip-debug --wildcard -L "*" -L "!_Z*" -L "!DW.*" -L "!frit_*"
            ${joined}
    DEPENDS "${objects}" COMMENT "Joining LAPACK to the runtime" COMMAND_EXPAND_LISTS VERBATIM)
  add_library(${target} STATIC ${joined})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()
