ranktape_library(analysis
  alignment.cc claims.cc cutting.cc devices.cc diagnosis.cc divergence.cc errors.cc finding.cc
  input.cc model.cc process_log.cc process_log_calls.cc record_lines.cc recorded.cc report_json.cc
  report_text.cc roster.cc sites.cc torn_reads.cc turns.cc verdict.cc wait_graph.cc waits.cc)
target_link_libraries(analysis PUBLIC faults tape PRIVATE nlohmann_json::nlohmann_json)
