# A libFuzzer program for each parser. Only scripts/fuzz builds them. Elsewhere they are declared
# so that clang-tidy has their compile commands.
set(scenarios ${PROJECT_SOURCE_DIR}/replayer/scenarios)
# Not scenario_runner, which would bring the recorder and the replayer with it.
add_library(fuzz_support STATIC EXCLUDE_FROM_ALL
  checks.cc ${scenarios}/document.cc ${scenarios}/expectation.cc ${scenarios}/matrix.cc
  ${scenarios}/scenario.cc ${PROJECT_SOURCE_DIR}/replayer/replay_plan.cc)
target_link_libraries(fuzz_support PUBLIC analysis analysis_import PkgConfig::yaml
                      nlohmann_json::nlohmann_json)
ranktape_sanitize(fuzz_support)

foreach(parser fault log pickle scenario tape text)
  add_executable(fuzz_${parser} EXCLUDE_FROM_ALL ${parser}_fuzzer.cc)
  target_link_libraries(fuzz_${parser} PRIVATE fuzz_support)
  target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
  ranktape_sanitize(fuzz_${parser})
endforeach()

if(RANKTAPE_SANITIZE MATCHES fuzzer)
  foreach(library analysis analysis_diagnosis analysis_import analysis_load base faults model
          tape tape_job)
    target_compile_options(${library} PRIVATE -O1 -D_GLIBCXX_ASSERTIONS)
  endforeach()
  # Tracing each comparison would take most of the time, and these read no magic words.
  foreach(library analysis analysis_diagnosis analysis_load model tape)
    target_compile_options(${library} PRIVATE -fno-sanitize-coverage=trace-cmp,stack-depth)
  endforeach()
endif()
