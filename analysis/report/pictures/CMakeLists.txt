# They become one script, in this order.
set(scripts data.js elements.js verdict.js details.js view.js canvas.js lanes.js memory.js
  timeline.js waits.js files.js main.js)
list(TRANSFORM scripts PREPEND page/)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/page_sources.cc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${embedded} -DPAGE=page/page.html -DSTYLE=page/style.css
          "-DSCRIPTS=${scripts}" -P embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  DEPENDS embed.cmake page/page.html page/style.css ${scripts}
  VERBATIM)
set_source_files_properties(${embedded} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

ranktape_library(pictures .)
target_sources(pictures PRIVATE ${embedded})
target_link_libraries(pictures PUBLIC analysis PRIVATE nlohmann_json::nlohmann_json protozero)
