ranktape_library(model .)
target_link_libraries(model PUBLIC faults)
