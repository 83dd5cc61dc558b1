# The demo's trainer, and one test for each scenario file.

# It runs under the recorder's preload library, so it carries no sanitizer. With -g its sites are
# lines, and with -Og no two of its calls share one.
add_executable(ranktape-demo-trainer demo/trainer.cc)
set_target_properties(ranktape-demo-trainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${RANKTAPE_BIN_DIR})
target_compile_options(ranktape-demo-trainer PRIVATE -g -Og)
target_link_libraries(ranktape-demo-trainer PRIVATE nvidia::cudart nvidia::nccl)

if(RANKTAPE_TESTS)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       scenario.yaml *.scenario.yaml)
  foreach(file ${files})
    string(REGEX REPLACE "[./]scenario\\.yaml$" "" name ${file})
    string(REPLACE "/" "." name scenario.${name})
    add_test(NAME ${name} COMMAND ${RANKTAPE_BIN_DIR}/ranktape test ${CMAKE_CURRENT_SOURCE_DIR}/${file})
    # Longer than the scenarios' own timeouts, so that ranktape is what ends a job.
    set_tests_properties(${name} PROPERTIES TIMEOUT 180 LABELS scenario)
  endforeach()
endif()
