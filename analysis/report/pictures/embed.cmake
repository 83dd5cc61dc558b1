# Writes OUTPUT, which defines what page_sources.h declares, from the files PAGE, STYLE and SCRIPTS.

file(READ ${PAGE} page)
file(READ ${STYLE} style)
set(script "")
foreach(file ${SCRIPTS})
  file(READ ${file} part)
  string(APPEND script "${part}")
endforeach()
string(SHA256 style_hash "${style}")
string(SHA256 script_hash "${script}")

file(WRITE ${OUTPUT} "#include \"analysis/report/pictures/page_sources.h\"
namespace ranktape::pictures {
const std::string_view kPage = R\"embedded(${page})embedded\";
const std::string_view kStyle = R\"embedded(${style})embedded\";
const std::string_view kScript = R\"embedded(${script})embedded\";
const std::string_view kStyleHash = \"${style_hash}\";
const std::string_view kScriptHash = \"${script_hash}\";
}
")
