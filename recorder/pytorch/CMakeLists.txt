set(python_dir ${RANKTAPE_LIB_DIR}/python)

add_library(ranktape_pytorch MODULE
  allocator.cc backends.cc exports.cc patch.cc stacks.cc ../safe_reader.cc)
target_sources(ranktape_pytorch PRIVATE
  arguments.cc gloo_calls.cc gloo_faults.cc gloo_waits.cc gloo_works.cc
  host_allocator.cc methods.cc step_taps.cc)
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
ranktape_copy(pytorch_python ${python_dir}
  ranktape_torch/__init__.py ranktape_torch/exceptions.py ranktape_torch/groups.py
  ranktape_torch/guard.py ranktape_torch/native.py ranktape_torch/stacks.py
  ranktape_torch/steps.py ranktape_torch/tensors.py ranktape_torch/threads.py
  ranktape_torch/futures.py ranktape_torch/gloo.py ranktape_torch/layouts.py sitecustomize.py
  ranktape_torch-0.dist-info/METADATA ranktape_torch-0.dist-info/entry_points.txt)
add_dependencies(ranktape_pytorch pytorch_python)
ranktape_copy(pytorch_training ${python_dir} ranktape_torch/state.py ranktape_torch/compiled.py
  ranktape_torch/taps.py ranktape_torch/forwarding.py ranktape_torch/skipping.py
  ranktape_torch/weak.py)
add_dependencies(ranktape_pytorch pytorch_training marker_module)
