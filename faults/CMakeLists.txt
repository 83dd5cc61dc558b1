ranktape_library(faults plan.cc)
target_link_libraries(faults PUBLIC tape_text)
