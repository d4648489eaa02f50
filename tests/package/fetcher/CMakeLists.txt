cmake_minimum_required(VERSION 3.25)
project(fetcher LANGUAGES CXX)
enable_testing()

add_executable(consumer ../consumer/main.cpp)

include(FetchContent)
FetchContent_Declare(frit GIT_REPOSITORY file://${FRIT_CHECKOUT} GIT_TAG main)
FetchContent_MakeAvailable(frit)
target_link_libraries(consumer PRIVATE frit::frit)
