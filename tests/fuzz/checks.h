// What the fuzzers do with an input that was accepted, and what must hold of the results.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"
#include "faults/plan.h"
#include "tape/job/history.h"

namespace ranktape::fuzz {

inline std::string_view View(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// Aborts unless it holds.
void Require(bool holds, std::string_view what, std::string_view detail = "");

// This process's own.
const std::string& Folder();
// Returns its path.
std::string Put(const std::string& name, std::string_view content);

// Diagnoses it, and prints the verdict in each form.
void Explain(const History& history);
// A large job is only slow, so it is passed over.
void ReplayOnModel(const Job& job, const Plan& plan = {});
// The text form, as `show --redact` prints it.
std::string Redacted(History history);
// As `explain`, `show` and `replay --on model` would.
void OpenAndUse(const std::string& path);

}  // namespace ranktape::fuzz
