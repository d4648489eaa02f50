# Links generate.cpp with the folder that `frit build --name decoder --no-freeze` wrote:
#
#     cmake -S examples/generation -B build -DMODEL=/path/to/that/folder
cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(generate LANGUAGES CXX)

add_subdirectory(${MODEL} decoder)
add_executable(generate ../generate.cpp)
target_compile_features(generate PRIVATE cxx_std_20)
target_compile_definitions(generate PRIVATE GENERATE_AHEAD_OF_TIME)
target_link_libraries(generate PRIVATE decoder)
# One file to ship, which holds only the parts of the C and C++ libraries that it calls.
target_link_options(generate PRIVATE -static LINKER:--gc-sections)
