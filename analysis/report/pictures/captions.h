// What a picture says about an event.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/report/pictures/scene.h"

namespace ranktape::pictures {

// Its texts are the tape's, so they may hold any bytes.
struct Caption {
  std::string title;
  std::vector<std::pair<const char*, std::string>> facts;
  TextId stack = 0;
};

// Events of one job that have the same Peek() have the same caption.
Caption CaptionOf(const Scene& scene, Position where);

// Innermost first. The middle of a very deep stack is left out, and counted.
std::vector<std::string> FramesOf(std::string_view stack);

// Valid UTF-8 that reads as it is stored: other bytes, control characters and those that reorder
// text become \xNN. Past `limit` bytes it ends in an ellipsis.
std::string Legible(std::string_view text, size_t limit);

}  // namespace ranktape::pictures
