# Joins the files of the page that `dump("html")` writes, and makes a function that returns them.
function(frit_embed_page target)
  set(folder ${PROJECT_SOURCE_DIR}/frontend/explain/page)
  foreach(name page.html style.css elements.js layout.js model.js drawing.js details.js main.js)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${name})
    file(READ ${folder}/${name} text)
    cmake_path(GET name EXTENSION extension)
    string(APPEND all${extension} "${text}")
  endforeach()
  string(REPLACE "/* the style goes here */" "${all.css}" page "${all.html}")
  string(REPLACE "/* the scripts go here */" "${all.js}" page "${page}")

  set(source ${PROJECT_BINARY_DIR}/page_template.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "frontend/explain/page.h"

std::string_view frit::frontend::page_template() {
  return R"page(@page@)page";
}
]])
  target_sources(${target} PRIVATE ${source})
endfunction()
