ranktape_unit_test(faults SOURCES faults_test.cc LIBRARIES faults)
