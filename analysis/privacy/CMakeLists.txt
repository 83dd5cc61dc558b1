ranktape_library(privacy host_names.cc secret_names.cc secrets.cc)
target_link_libraries(privacy PRIVATE tape_text PkgConfig::re2)
