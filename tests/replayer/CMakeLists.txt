ranktape_unit_test(replayer.patterns SOURCES patterns_test.cc LIBRARIES worker_patterns)
ranktape_unit_test(replayer.scenario SOURCES scenario_test.cc LIBRARIES scenario_runner)
