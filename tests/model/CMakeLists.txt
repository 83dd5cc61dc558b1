# It runs the built program some hundred times, which sanitizers would only slow down.
if(NOT RANKTAPE_SANITIZE)
  find_package(rapidcheck REQUIRED)
  ranktape_unit_test(model.agreement SOURCES agreement_test.cc random_jobs.cc
                     LIBRARIES tape_job rapidcheck nlohmann_json::nlohmann_json)
  target_compile_definitions(model_agreement_test PRIVATE RANKTAPE="${RANKTAPE_BIN_DIR}/ranktape")
endif()
