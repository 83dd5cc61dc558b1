# What buffers and files should hold. It needs no CUDA, so that it can be tested alone.
ranktape_library(worker_patterns data)
target_link_libraries(worker_patterns PUBLIC base)

ranktape_sources(sources .)
add_executable(ranktape-worker ${sources})
target_link_libraries(ranktape-worker PRIVATE worker_patterns script nvidia::cudart nvidia::nccl
                      Threads::Threads)
# Only position-independent code looks its weak symbols up at run time.
set_target_properties(ranktape-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${RANKTAPE_LIB_DIR}
                      POSITION_INDEPENDENT_CODE ON)
target_link_options(ranktape-worker PRIVATE -pie)
ranktape_sanitize(ranktape-worker)
ranktape_join(ranktape-worker)
