# Compiler settings and the layout of the build folder, shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(RANKTAPE_WERROR)
  add_compile_options(-Werror)
endif()
include_directories(${PROJECT_SOURCE_DIR})
find_package(Threads REQUIRED)

# `ranktape` finds its libraries relative to itself, in ../lib/ranktape.
set(RANKTAPE_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(RANKTAPE_LIB_DIR ${PROJECT_BINARY_DIR}/lib/ranktape)

# Applies RANKTAPE_SANITIZE to a target. Libraries that are loaded into other people's programs
# go without, since a sanitizer's runtime must be the first library in a process. Their flags
# are the same in every preset, so ccache compiles them once.
function(ranktape_sanitize target)
  if(RANKTAPE_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${RANKTAPE_SANITIZE} -O0 -g1 -UNDEBUG
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PUBLIC -fsanitize=${RANKTAPE_SANITIZE})
  endif()
endfunction()

# Copies files of the current source folder to `destination` whenever they change.
function(ranktape_copy target destination)
  set(outputs)
  foreach(file ${ARGN})
    add_custom_command(
      OUTPUT ${destination}/${file}
      COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${destination}/${file}
      DEPENDS ${file})
    list(APPEND outputs ${destination}/${file})
  endforeach()
  add_custom_target(${target} ALL DEPENDS ${outputs})
endfunction()

# Applies RANKTAPE_UNITY to a target, so that its headers are read once. The names that its
# sources keep to themselves must differ.
function(ranktape_join target)
  if(RANKTAPE_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    # The joined file lies in the build folder. Those that lie side by side get the same object.
    if(CCACHE AND CMAKE_CXX_COMPILER_LAUNCHER STREQUAL CCACHE)
      set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER
                            "env;CCACHE_BASEDIR=${PROJECT_BINARY_DIR};${CCACHE}")
    endif()
    # GCC takes an included source file for a header that others might include too.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
endfunction()

# Sets `variable` to the sources of those folders, so that a new file needs no edit here.
function(ranktape_sources variable)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# A static library of the sources of those folders.
function(ranktape_library target)
  ranktape_sources(sources ${ARGN})
  add_library(${target} STATIC ${sources})
  ranktape_sanitize(${target})
  ranktape_join(${target})
endfunction()

# Compiles a Cap'n Proto schema into a library. Its header is included as "PATH.capnp.h".
function(ranktape_schema target schema)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${schema})
  add_custom_command(
    OUTPUT ${output}.c++ ${output}.h
    COMMAND ${CAPNP} compile -oc++:${PROJECT_BINARY_DIR} --src-prefix=${PROJECT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema})
  # It lets scripts/lint make the header without building what the library links.
  add_custom_target(${target}_schema DEPENDS ${output}.h)
  add_dependencies(${target} ${target}_schema)
  set_source_files_properties(${output}.c++ PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${output}.c++)
  target_include_directories(${target} SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
  target_link_libraries(${target} PUBLIC PkgConfig::capnp)
endfunction()
