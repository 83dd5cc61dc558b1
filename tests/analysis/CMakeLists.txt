ranktape_unit_test(analysis SOURCES calls_test.cc failures_test.cc LIBRARIES analysis)
