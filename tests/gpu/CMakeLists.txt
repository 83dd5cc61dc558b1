# The rules that the simulator assumes, as one program for the simulator and for real GPUs.

add_executable(ranktape-conformance cuda_test.cc driver_test.cc graph_test.cc
               nccl_blocking_test.cc nccl_results_test.cc)
set_target_properties(ranktape-conformance PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${RANKTAPE_BIN_DIR})
target_link_libraries(ranktape-conformance PRIVATE nvidia::cudart nvidia::nccl GTest::gtest_main)
add_simulated_test(conformance.simulated 120 $<TARGET_FILE:ranktape-conformance>)

# The libraries in sim/ carry no sanitizer, so the same cases run with its code linked in.
if(RANKTAPE_SANITIZE)
  get_target_property(sources ranktape-conformance SOURCES)
  add_executable(conformance_sanitized ${sources})
  target_link_libraries(conformance_sanitized PRIVATE sim_sanitized GTest::gtest_main)
  ranktape_sanitize(conformance_sanitized)
  add_simulated_test(conformance.sanitized 300 --linked $<TARGET_FILE:conformance_sanitized>)
endif()
