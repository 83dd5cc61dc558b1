ranktape_library(analysis
  cutting.cc devices.cc diagnosis.cc divergence.cc errors.cc finding.cc input.cc model.cc
  process_log.cc record_lines.cc recorded.cc report_json.cc report_text.cc roster.cc sites.cc torn_reads.cc
  verdict.cc wait_graph.cc waits.cc)
target_link_libraries(analysis PUBLIC faults tape PRIVATE nlohmann_json::nlohmann_json)
