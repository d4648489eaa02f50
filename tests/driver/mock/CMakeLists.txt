# The tests link the machine alone, so that a real driver's functions have no rivals.
add_library(frit_mock_machine SHARED machine.cpp)
set(mocks entry_points.cpp blas.cpp cudnn.cpp fft.cpp miopen.cpp solver.cpp)
add_library(frit_mock_gpu SHARED ${mocks} values.cpp)
target_link_libraries(frit_mock_machine PUBLIC frit_internal)
set_target_properties(frit_test_support PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(frit_mock_gpu PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(frit_mock_gpu PRIVATE frit_mock_machine frit_test_support)
set_source_files_properties(machine.cpp nvrtc.cpp ${mocks} PROPERTIES COMPILE_OPTIONS -O0)

# An empty library under each vendor's name leads the loader to the mock.
set(empty ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
file(CONFIGURE OUTPUT ${empty} CONTENT "")
foreach(soname IN ITEMS cuda.1 cublas.13 cudnn.9 cufft.12 cusolver.12
                        amdhip64.7 hipblas.3 MIOpen.1 hipfft.0 hipsolver.1)
  string(REPLACE "." ";" parts ${soname})
  list(POP_FRONT parts name version)
  add_library(frit_mock_${name} SHARED ${empty})
  set_target_properties(frit_mock_${name} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/vendors)
  target_link_options(frit_mock_${name} PRIVATE LINKER:--no-as-needed)
  target_link_libraries(frit_mock_${name} PRIVATE frit_mock_gpu)
  add_dependencies(test_driver frit_mock_${name})
endforeach()

# Two releases of NVRTC, under names that no real one has. As in NVIDIA's wheel of 13.0, nothing
# leads the loader from them to their builtins.
foreach(major IN ITEMS 12 13)
  add_library(mock_nvrtc_${major} MODULE nvrtc.cpp)
  target_compile_definitions(mock_nvrtc_${major} PRIVATE MAJOR=${major} MINOR=7)
  target_compile_features(mock_nvrtc_${major} PRIVATE cxx_std_20)
  add_library(mock_nvrtc_builtins_${major} SHARED ${empty})
  set_target_properties(mock_nvrtc_builtins_${major} PROPERTIES
    PREFIX "" OUTPUT_NAME libnvrtc-builtins SUFFIX .so.${major}.7)
  set_target_properties(mock_nvrtc_${major} mock_nvrtc_builtins_${major} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/vendors CXX_VISIBILITY_PRESET default)
  add_dependencies(test_driver mock_nvrtc_${major} mock_nvrtc_builtins_${major})
endforeach()

target_link_libraries(test_driver PRIVATE frit_mock_machine)
target_compile_definitions(test_driver PRIVATE
  FRIT_MOCK_VENDORS="${CMAKE_CURRENT_BINARY_DIR}/vendors")

# frit's declarations are checked against the vendors' headers, where those are installed.
find_path(FRIT_CUDA_HEADERS cublas_api.h HINTS $ENV{CUDA_HOME}/include /usr/local/cuda/include)
find_path(FRIT_HIP_HEADERS hip/hip_runtime_api.h HINTS $ENV{ROCM_PATH}/include /opt/rocm/include)
foreach(folder IN ITEMS "${FRIT_CUDA_HEADERS}" "${FRIT_HIP_HEADERS}")
  if(folder)
    target_include_directories(test_driver SYSTEM PRIVATE ${folder})
  endif()
endforeach()

if(FRIT_BUILD_PYTHON)
  add_library(frit_emulated_gpus MODULE for_python.cpp)
  target_include_directories(frit_emulated_gpus PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(frit_emulated_gpus PRIVATE frit_test_support frit_internal)
  set_target_properties(frit_emulated_gpus PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
endif()
