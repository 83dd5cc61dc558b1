ranktape_sources(sources .)
ranktape_unit_test(base SOURCES ${sources} LIBRARIES privacy)
