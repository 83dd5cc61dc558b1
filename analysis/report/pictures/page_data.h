// The parts of the page's data. Each is bounded, and says what it left out.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "analysis/report/pictures/captions.h"
#include "analysis/report/pictures/folds.h"

namespace ranktape::pictures {

using Json = nlohmann::json;

// Longer than any name that people give.
inline constexpr size_t kMaxTextBytes = 1000;

inline std::string Shown(std::string_view text) { return Legible(text, kMaxTextBytes); }
inline Json OrNull(std::optional<uint64_t> value) { return value ? Json(*value) : Json(); }

Json VerdictData(const Verdict& verdict);
Json TimelineData(const Scene& scene, const std::vector<Fold>& folds);
Json MemoryData(const Scene& scene, const std::vector<Fold>& folds);
Json WaitsData(const Scene& scene, const std::vector<Fold>& folds);
Json FilesData(const Scene& scene);

}  // namespace ranktape::pictures
