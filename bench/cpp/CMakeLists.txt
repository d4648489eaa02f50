find_package(CLI11 REQUIRED)

add_executable(frit_bench main.cpp matmuls.cpp workloads.cpp)
target_include_directories(frit_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(frit_bench PRIVATE frit_internal CLI11::CLI11)

add_executable(frit_scaling scaling.cpp)
target_link_libraries(frit_scaling PRIVATE frit::frit frit_flags CLI11::CLI11 fmt::fmt)
# All of its time is spent in the library.
target_compile_options(frit_scaling PRIVATE $<$<CONFIG:Release>:-O0>)

add_executable(frit_calls calls.cpp)
target_link_libraries(frit_calls PRIVATE frit::frit frit_flags fmt::fmt)
