find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-22)

llvm_map_components_to_libnames(frit_llvm_archives orcjit runtimedyld passes native)
add_library(frit_llvm INTERFACE)
target_include_directories(frit_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(frit_llvm INTERFACE ${frit_llvm_archives})
