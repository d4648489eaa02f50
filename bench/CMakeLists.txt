find_package(CLI11 REQUIRED)

add_executable(frit_bench main.cpp workloads.cpp)
target_include_directories(frit_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(frit_bench PRIVATE frit::frit frit_flags CLI11::CLI11 fmt::fmt)
