// Builds the JSON that page.cc embeds in the HTML page and that the scripts in page/ draw. There is
// one function for each section of the page, each in its own page_*.cc file. A section limits its
// own size, and tells the reader how much it left out.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "analysis/report/pictures/captions.h"
#include "analysis/report/pictures/folds.h"
#include "base/characters.h"

namespace ranktape::pictures {

using Json = nlohmann::json;

// Longer than any name that people give.
inline constexpr size_t kMaxTextBytes = 1000;

// Makes text from a tape valid UTF-8 of bounded length, as the JSON needs it.
inline std::string Shown(std::string_view text) { return PrintableUpTo(text, kMaxTextBytes); }
inline Json OrNull(std::optional<uint64_t> value) { return value ? Json(*value) : Json(); }

// The outcome, cause and explanation at the top of the page.
Json VerdictData(const Verdict& verdict);
// A lane of events for each fold.
Json TimelineData(const Scene& scene, const std::vector<Fold>& folds);
// Charts of GPU memory against its capacity.
Json MemoryData(const Scene& scene, const std::vector<Fold>& folds);
// Which ranks wait for which.
Json WaitsData(const Scene& scene, const std::vector<Fold>& folds);
// The order in which files were read and written.
Json FilesData(const Scene& scene);

}  // namespace ranktape::pictures
