# Configure this with -DMODEL=DIR, after `frit build FILE -o DIR --name model`.
cmake_minimum_required(VERSION 3.25)
project(built_model LANGUAGES C CXX)

add_subdirectory(${MODEL} model)
add_executable(classify main.c)
target_link_libraries(classify PRIVATE model)
