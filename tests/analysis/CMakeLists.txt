ranktape_unit_test(analysis
  SOURCES bounded_test.cc calls_test.cc diagnosis_test.cc failures_test.cc gloo_test.cc
          hazards_test.cc hosts_test.cc incidents_test.cc
  LIBRARIES analysis)
ranktape_unit_test(analysis.secrets SOURCES secrets_test.cc LIBRARIES privacy absl::strings)
