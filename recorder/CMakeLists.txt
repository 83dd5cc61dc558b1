add_subdirectory(include)
add_subdirectory(preload)
add_subdirectory(pytorch)

ranktape_library(recorder
  activity.cc backstop.cc children.cc collector.cc crew.cc destination.cc escapes.cc
  hold_relay.cc signal_inbox.cc signal_relay.cc installation.cc joining.cc launch.cc leader.cc lookout.cc machine.cc noticeboard.cc notices.cc
  python_stack.cc requests.cc simulator_folder.cc source_lines.cc stalls.cc static_nccl.cc
  supervisor.cc symbols.cc tape_queue.cc vigil.cc watcher.cc)
target_link_libraries(recorder PUBLIC analysis PRIVATE PkgConfig::dw PkgConfig::elf Threads::Threads)
