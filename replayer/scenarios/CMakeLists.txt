ranktape_library(scenario_runner
  document.cc expectation.cc matrix.cc parallel.cc requirements.cc results.cc runner.cc saving.cc
  scenario.cc search.cc secret_variables.cc trial.cc unattended.cc)
target_link_libraries(scenario_runner PUBLIC replayer PkgConfig::yaml nlohmann_json::nlohmann_json)
target_link_libraries(scenario_runner PUBLIC terminal)
