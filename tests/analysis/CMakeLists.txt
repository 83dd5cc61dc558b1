ranktape_sources(sources diagnosis load report)
ranktape_unit_test(analysis SOURCES ${sources} LIBRARIES analysis)
