// The files of page/, which embed.cmake turns into these.
#pragma once

#include <string_view>

namespace ranktape::pictures {

extern const std::string_view kPage;
extern const std::string_view kStyle;
extern const std::string_view kScript;
// SHA-256, in hexadecimal.
extern const std::string_view kStyleHash;
extern const std::string_view kScriptHash;

}  // namespace ranktape::pictures
