// The HTML, CSS and JavaScript of the folder page/, compiled into the program so that it needs no
// files to write a page. embed.cmake generates the definitions during the build.
#pragma once

#include <string_view>

namespace ranktape::pictures {

extern const std::string_view kPage;
extern const std::string_view kStyle;
extern const std::string_view kScript;
// SHA-256 hashes in hexadecimal. The page's Content Security Policy lists them, so that a browser
// accepts this style and this script and no other.
extern const std::string_view kStyleHash;
extern const std::string_view kScriptHash;

}  // namespace ranktape::pictures
