# The hooks inside the job. They need only libc, because a job brings its own C++ libraries, and
# so they are linked as C, with any C++ symbol an error.
ranktape_sources(sources . cuda files loader nccl profiler stacks ../shared)
add_library(ranktape_preload SHARED ${sources})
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
