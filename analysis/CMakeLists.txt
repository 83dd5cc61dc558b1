ranktape_library(analysis
  alignment.cc call_hazards.cc changed_calls.cc claims.cc cutting.cc cycles.cc devices.cc
  devices_progress.cc diagnosis.cc divergence.cc edits.cc errors.cc file_hazards.cc file_races.cc
  file_uses.cc finding.cc first_cause.cc futile_tries.cc handled_errors.cc idle_hosts.cc input.cc
  memory.cc mispairing.cc model.cc model_faults.cc model_files.cc ordering.cc process_log.cc
  process_log_calls.cc process_order.cc record_lines.cc redaction.cc redactor.cc
  recorded.cc report_json.cc report_text.cc resume.cc roster.cc routines.cc schedule.cc sides.cc
  sites.cc source_text.cc torn_reads.cc turns.cc verdict.cc wait_graph.cc waits.cc
  file_locks.cc gaps.cc tape_gaps.cc
  comparison/comparison.cc comparison/report.cc comparison/tokens.cc
  hosts/clocks.cc hosts/lost_hosts.cc hosts/one_run.cc hosts/shared_files.cc
  import/imported.cc import/lining_up.cc import/members.cc)
target_link_libraries(analysis PUBLIC faults tape PRIVATE tape_import nlohmann_json::nlohmann_json)
target_sources(analysis PRIVATE masking.cc)
target_link_libraries(analysis PUBLIC privacy)
add_subdirectory(pictures)
add_subdirectory(privacy)
