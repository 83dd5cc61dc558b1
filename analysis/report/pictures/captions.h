// The text that a picture shows for one event: a title, a list of facts, and a stack. The HTML page
// and the Perfetto trace use the same captions.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "analysis/report/pictures/scene.h"

namespace ranktape::pictures {

// Its strings come from the tape and may hold any bytes, so escape them (base/characters.h) before
// showing them.
struct Caption {
  std::string title;
  std::vector<std::pair<const char*, std::string>> facts;  // Such as {"site", "train.py:12"}.
  TextId stack = 0;
};

// A caption depends only on the action that Actions::Peek() returns, which repeats of an action
// share. Callers can therefore cache captions by its address.
Caption CaptionOf(const Scene& scene, Position where);

// Splits a stack into frames, innermost first. If there are more than 100, those in the middle are
// replaced with one entry such as "(12 more)".
std::vector<std::string> FramesOf(std::string_view stack);

}  // namespace ranktape::pictures
