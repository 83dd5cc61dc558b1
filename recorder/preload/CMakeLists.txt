# The hooks inside the job. They need only libc, because a job brings its own C++ libraries, and
# so they are linked as C, with any C++ symbol an error.
add_library(ranktape_preload SHARED
  annotations.cc call_faults.cc call_hooks.cc communicator_hooks.cc communicators.cc copy_hooks.cc
  device_calls.cc driver_hooks.cc driver_queries.cc exec_hooks.cc failure_hooks.cc
  fault_effects.cc file_choice.cc file_hooks.cc fork_gate.cc graph_hooks.cc graphs.cc holds.cc
  host_calls.cc identities.cc interpreter.cc journal.cc libraries.cc loader_hooks.cc mapping_hooks.cc
  memory_hooks.cc modules.cc native_frames.cc open_files.cc opening.cc other_hooks.cc path_hooks.cc
  process_hooks.cc python_path.cc ranks.cc real.cc routes.cc stacks.cc stdio_hooks.cc
  stream_hooks.cc transfer_hooks.cc unwinding.cc ../safe_reader.cc)
# The unwinder is linked in, so that a hook never has to load one.
target_link_options(ranktape_preload PRIVATE -static-libgcc)
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
set_target_properties(ranktape_preload PROPERTIES
  LINKER_LANGUAGE C
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${RANKTAPE_LIB_DIR})
target_compile_definitions(ranktape_preload PRIVATE
  "RANKTAPE_API=__attribute__((visibility(\"default\")))")
# It is optimised in every preset, which leaves out the standard headers' calls into libstdc++.
# libc declares many pointers non-null that jobs do pass as null, and expect an error for.
target_compile_options(ranktape_preload PRIVATE
  -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
  -fno-delete-null-pointer-checks -fno-plt -U_FORTIFY_SOURCE)
target_link_options(ranktape_preload PRIVATE -Wl,--no-undefined -Wl,-z,now)
target_link_libraries(ranktape_preload PRIVATE nvidia::headers)
