add_subdirectory(include)
add_subdirectory(preload)
add_subdirectory(pytorch)

ranktape_library(recorder
  activity.cc children.cc collector.cc installation.cc python_stack.cc stalls.cc supervisor.cc symbols.cc watcher.cc)
target_link_libraries(recorder PUBLIC analysis PRIVATE PkgConfig::dw)
target_sources(recorder PRIVATE source_lines.cc)
target_link_libraries(recorder PRIVATE PkgConfig::elf Threads::Threads)
