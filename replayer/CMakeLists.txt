# The worker reads scripts too, and needs nothing else of this folder.
ranktape_library(script script)
target_link_libraries(script PUBLIC tape_job)

ranktape_library(replayer . fitting)
target_link_libraries(replayer PUBLIC recorder PRIVATE script doctor ${CMAKE_DL_LIBS})

ranktape_library(shrink shrink)
target_link_libraries(shrink PUBLIC replayer)

ranktape_library(crash crash)
target_link_libraries(crash PUBLIC replayer PRIVATE PkgConfig::re2 nlohmann_json::nlohmann_json)

ranktape_library(scenario_runner scenarios)
target_link_libraries(scenario_runner PUBLIC crash PkgConfig::yaml nlohmann_json::nlohmann_json
                      PRIVATE PkgConfig::pugixml)

ranktape_library(explore explore)
target_link_libraries(explore PUBLIC scenario_runner shrink)

add_subdirectory(worker)
