add_executable(python_stack_tool supervisor/python_stack_tool.cc)
target_link_libraries(python_stack_tool PRIVATE recorder)
ranktape_sanitize(python_stack_tool)

add_executable(stdio_job jobs/stdio_job.cc)
target_compile_options(stdio_job PRIVATE -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
ranktape_unit_test(recorder.ring_writer LIBRARIES tape Threads::Threads
                   SOURCES preload/ring_writer_test.cc ${PROJECT_SOURCE_DIR}/recorder/preload/ring_writer.cc)
string(COMPARE NOTEQUAL "${RANKTAPE_SANITIZE}" "" sanitized)
target_compile_definitions(recorder_ring_writer_test PRIVATE SANITIZED=${sanitized})
ranktape_unit_test(recorder.messages SOURCES supervisor/messages_test.cc LIBRARIES recorder)
ranktape_unit_test(recorder.symbols SOURCES supervisor/symbols_test.cc LIBRARIES recorder)
target_compile_options(recorder_symbols_test PRIVATE -g1)
target_link_options(recorder_symbols_test PRIVATE LINKER:--wrap=open)

# It runs under the recorder's preload library, so it carries no sanitizer.
add_executable(communicators_job jobs/communicators_job.cc)
set_target_properties(communicators_job PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(communicators_job PRIVATE -O0)
target_link_libraries(communicators_job PRIVATE nvidia::cudart nvidia::nccl Threads::Threads)

add_subdirectory(cuda)
