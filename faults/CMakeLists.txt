ranktape_library(faults .)
target_link_libraries(faults PUBLIC tape_job)
