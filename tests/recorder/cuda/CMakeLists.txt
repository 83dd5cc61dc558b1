# These run under the preload library, so they carry no sanitizer. The job finds the simulator's
# driver only as `record` directs it.
add_executable(cuda_job job.cc graphs.cc memory.cc streams.cc)
target_compile_options(cuda_job PRIVATE -O0)
add_dependencies(cuda_job sim_driver)
target_link_libraries(cuda_job PRIVATE nvidia::cudart nvidia::nccl Threads::Threads ${CMAKE_DL_LIBS}
                      -L${RANKTAPE_LIB_DIR}/sim -l:libcuda.so.1 -Wl,--allow-shlib-undefined)

function(cuda_test_library target name)
  add_library(${target} SHARED ${target}.cc)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name} SUFFIX "")
  target_link_libraries(${target} PRIVATE nvidia::headers ${CMAKE_DL_LIBS} ${ARGN})
endfunction()

cuda_test_library(mock_driver libcuda.so.1)
cuda_test_library(mock_runtime libmock_runtime.so)
get_filename_component(folder ${CUDART_LIBRARY} DIRECTORY)
find_library(CUDART_STATIC_LIBRARY libcudart_static.a HINTS ${folder})
if(CUDART_STATIC_LIBRARY)
  cuda_test_library(static_runtime libstatic_runtime.so ${CUDART_STATIC_LIBRARY} Threads::Threads rt
                    -Wl,--exclude-libs,ALL)
endif()
