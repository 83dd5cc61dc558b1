ranktape_library(base .)
target_link_libraries(base PUBLIC absl::status absl::statusor absl::strings absl::str_format
                      absl::flat_hash_map PRIVATE rt PkgConfig::utf8proc)

ranktape_library(privacy privacy)
target_link_libraries(privacy PUBLIC base PRIVATE PkgConfig::re2)
