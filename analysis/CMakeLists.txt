# The stages, in the order that data passes through them.
add_subdirectory(import)

ranktape_library(analysis_load load load/hosts)
target_link_libraries(analysis_load PUBLIC model privacy tape
                      PRIVATE analysis_import nlohmann_json::nlohmann_json)

ranktape_library(analysis_diagnosis
  diagnosis diagnosis/calls diagnosis/errors diagnosis/files diagnosis/waits)
target_link_libraries(analysis_diagnosis PUBLIC model)

ranktape_library(analysis report report/diff)
target_link_libraries(analysis PUBLIC analysis_diagnosis analysis_load
                      PRIVATE nlohmann_json::nlohmann_json)
add_subdirectory(report/pictures)

target_link_libraries(analysis_load PRIVATE analysis_diagnosis)
target_link_libraries(analysis_import PRIVATE analysis_diagnosis)
