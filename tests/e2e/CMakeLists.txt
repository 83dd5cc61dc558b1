# It runs under the recorder's preload library, so it carries no sanitizer. The tests find it
# relative to the program.
add_executable(nccl_job jobs/nccl_job.cc)
set_target_properties(nccl_job PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/e2e)
target_compile_options(nccl_job PRIVATE -g -O0)
target_link_libraries(nccl_job PRIVATE nvidia::cudart nvidia::nccl)

ranktape_python_tests(e2e)
