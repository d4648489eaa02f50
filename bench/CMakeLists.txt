find_package(CLI11 REQUIRED)

add_executable(frit_bench main.cpp products.cpp workloads.cpp)
target_include_directories(frit_bench PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(frit_bench PRIVATE frit_internal CLI11::CLI11)
