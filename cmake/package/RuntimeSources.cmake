# What the static runtime is made of. frit's own build reads this, and so does a user's build that
# compiles the runtime for another architecture.

# Sets `runtime` and `linalg` to the sources of the two archives, as paths from `root`. The reader of
# .npz files is not among them, since it needs minizip.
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
  set(${linalg} ${of_linalg} ir/ops/primitives/linalg_methods.cpp PARENT_SCOPE)
endfunction()

# See runtime/cpu/linalg/lapack_imports.cpp.
set(frit_wrapped_blas sgemm dgemm cgemm zgemm sgemv dgemv ssymv dsymv ssyrk dsyrk ssyr2k dsyr2k
  strsm dtrsm strmm dtrmm sger dger ssyr2 dsyr2 snrm2 dnrm2)
list(TRANSFORM frit_wrapped_blas REPLACE ".+" "-Wl,--wrap=\\0_")

# Makes the object `joined` of `objects` and what they need of the static libraries among the other
# arguments. The libraries' names are hidden, so a program may link other copies of them as well.
function(frit_join_libraries joined objects)
  add_custom_command(OUTPUT ${joined}
    COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -fuse-ld=bfd "${objects}" ${ARGN} -o ${joined}
    COMMAND ${CMAKE_OBJCOPY} --strip-debug --wildcard -L "*" -L "!_Z*" -L "!DW.*" -L "!frit_*"
            ${joined}
    DEPENDS "${objects}" COMMENT "Joining libraries to the runtime" COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# An archive of one object, which holds `objects` and what they need of LAPACK and BLAS.
function(frit_add_linalg_archive target objects lapack blas)
  set(joined ${CMAKE_CURRENT_BINARY_DIR}/${target}.o)
  frit_join_libraries(${joined} "${objects}" ${frit_wrapped_blas} ${lapack} ${blas})
  add_library(${target} STATIC ${joined})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# Sets `variable` to the static minizip and zlib of the compiler's architecture, or else to nothing.
function(frit_find_zip_archives variable)
  find_library(FRIT_STATIC_MINIZIP libminizip.a)
  find_library(FRIT_STATIC_ZLIB libz.a)
  set(archives)
  if(FRIT_STATIC_MINIZIP AND FRIT_STATIC_ZLIB)
    include(CheckCXXSourceCompiles)
    set(CMAKE_REQUIRED_QUIET ON)
    set(CMAKE_REQUIRED_LIBRARIES ${FRIT_STATIC_MINIZIP} ${FRIT_STATIC_ZLIB})
    check_cxx_source_compiles([[
      #include <minizip/unzip.h>
      int main() { return unzOpen64("") != nullptr; }]] FRIT_LINKS_STATIC_MINIZIP)
    if(FRIT_LINKS_STATIC_MINIZIP)
      set(archives ${CMAKE_REQUIRED_LIBRARIES})
    endif()
  endif()
  if(NOT archives)
    message(STATUS "frit found no static minizip and zlib, so built programs will not read .npz files")
  endif()
  set(${variable} ${archives} PARENT_SCOPE)
endfunction()
