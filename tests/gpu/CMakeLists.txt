# The rules that the simulator assumes, as one program for the simulator and for real GPUs.

set(sources
    rank.cc runner.cc trial.cc cuda_test.cc driver_test.cc graph_test.cc nccl_ending_test.cc
    nccl_first_use_test.cc nccl_mismatch_test.cc nccl_order_test.cc nccl_results_test.cc
    nccl_limits_test.cc nccl_stuck_test.cc)

# CTest gives each rank a GPU. `scripts/gpu-check run --sim` makes them share one.
if(RANKTAPE_SANITIZE)
  # The libraries in sim/ carry no sanitizer, so here the cases have its code linked in.
  set(target conformance_sanitized)
  add_executable(${target} ${sources})
  target_link_libraries(${target} PRIVATE sim_sanitized GTest::gtest)
  ranktape_sanitize(${target})
  add_simulated_test(conformance.sanitized 300 --linked $<TARGET_FILE:${target}> --jobs 8)
  # It would hold up the exit of each rank for a second.
  set_tests_properties(conformance.sanitized PROPERTIES ENVIRONMENT TSAN_OPTIONS=atexit_sleep_ms=0)
else()
  set(target ranktape-conformance)
  add_executable(${target} ${sources})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${RANKTAPE_BIN_DIR})
  target_link_libraries(${target} PRIVATE nvidia::cudart nvidia::nccl GTest::gtest)
  add_simulated_test(conformance.simulated 300 $<TARGET_FILE:${target}> --jobs 8)
  foreach(transport nvlink shm sockets)
    add_simulated_test(conformance.${transport} 300 $<TARGET_FILE:${target}> --jobs 8
                       --transport ${transport})
  endforeach()
  ranktape_python_tests(conformance)
endif()

# GoogleTest's headers and macros would take longer to compile than the cases take to run.
set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(${target} PRIVATE -O0)
