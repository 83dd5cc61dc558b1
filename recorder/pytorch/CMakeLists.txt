set(python_dir ${RANKTAPE_LIB_DIR}/python)

ranktape_sources(sources . gloo ../shared)
list(FILTER sources EXCLUDE REGEX /taps.cc$)
add_library(ranktape_pytorch MODULE ${sources})
add_library(ranktape_taps MODULE taps.cc)
target_compile_options(ranktape_taps PRIVATE -fno-exceptions)
target_link_options(ranktape_taps PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(ranktape_pytorch ranktape_taps)
set_target_properties(ranktape_pytorch ranktape_taps PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${python_dir}/ranktape_torch
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The hooks run between a job's computations, when each line of cache that they touch is a miss.
set_target_properties(ranktape_pytorch PROPERTIES INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
target_compile_options(ranktape_pytorch PRIVATE -fno-plt -fno-semantic-interposition)
target_link_options(ranktape_pytorch PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(ranktape_pytorch PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# The dist-info folder is what makes `import torch` find the package.
file(GLOB modules RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.py ranktape_torch/*.py
     *.dist-info/*)
ranktape_copy(pytorch_python ${python_dir} ${modules})
add_dependencies(ranktape_pytorch pytorch_python marker_module)
