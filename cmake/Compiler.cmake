# Without a compiler nothing else can be looked for, so the message names all that a build needs.
set(frit_compiler ${CMAKE_CXX_COMPILER})
if(NOT frit_compiler)
  include(CheckLanguage)
  check_language(CXX)
  set(frit_compiler ${CMAKE_CXX_COMPILER})
  # The check would remember a failure, and forget the arguments in $CXX.
  unset(CMAKE_CXX_COMPILER CACHE)
  unset(CMAKE_CXX_COMPILER)
endif()
if(NOT frit_compiler)
  message(FATAL_ERROR "frit cannot be built without a C++20 compiler, LLVM and a few libraries.\n"
    "On Debian 12:\n"
    "  sudo apt-get install g++ llvm-22-dev zlib1g-dev libzstd-dev libfmt-dev nlohmann-json3-dev "
    "libdlpack-dev libxxhash-dev liblapack-dev libminizip-dev libcli11-dev doctest-dev python3-dev\n"
    "See docs/install.md.")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT DEFINED ENV{CMAKE_BUILD_TYPE})
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, Debug, RelWithDebInfo or MinSizeRel" FORCE)
endif()

# LLVM's package runs checks in C.
enable_language(C CXX)
