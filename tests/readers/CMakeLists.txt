add_executable(fuzz_readers fuzz_readers.cpp)
target_link_libraries(fuzz_readers PRIVATE frit_internal)
if(NOT FRIT_FUZZ_READERS)
  # It needs clang's libFuzzer. The target is still there for clang-tidy.
  set_target_properties(fuzz_readers PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
target_compile_options(frit_ir PRIVATE -fsanitize=fuzzer-no-link)
foreach(name IN ITEMS runtime/aot/weights runtime/io/array_file runtime/io/file_kinds runtime/io/npy
    runtime/io/npz runtime/io/safetensors runtime/io/shards frontend/model/description
    frontend/model/model frontend/model/model_file)
  set_source_files_properties(${PROJECT_SOURCE_DIR}/${name}.cpp
    TARGET_DIRECTORY frit_runtime PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link
    SKIP_PRECOMPILE_HEADERS ON)
endforeach()
# Most of the time goes to parsing.
set_source_files_properties(${PROJECT_SOURCE_DIR}/ir/format/json.cpp TARGET_DIRECTORY frit_ir
  PROPERTIES COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)
