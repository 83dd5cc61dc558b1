// Puts the page together. All that comes from a tape is in one block of JSON, and the page's
// policy lets a browser run only the script that was built in, and fetch nothing.

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "analysis/report/masking.h"
#include "analysis/report/pictures/page_data.h"
#include "analysis/report/pictures/page_sources.h"
#include "analysis/report/pictures/pictures.h"

namespace ranktape::pictures {
namespace {

std::string Base64(std::string_view hexadecimal) {
  return absl::Base64Escape(absl::HexStringToBytes(std::string(hexadecimal)));
}

}  // namespace

std::string ReportHtml(const History& history, const Verdict& verdict, const std::string& title) {
  const Scene scene(history, verdict);
  const std::vector<Fold> folds = FoldPrograms(scene);
  const Json data = {{"title", Shown(Masker().Mask(title, TextKind::kName))},
                     {"verdict", VerdictData(WithoutSecrets(verdict))},
                     {"timeline", TimelineData(scene, folds)},
                     {"memory", MemoryData(scene, folds)},
                     {"waits", WaitsData(scene, folds)},
                     {"files", FilesData(scene)}};
  // Without this character, nothing can end the block or begin a comment in it.
  const std::string block = absl::StrReplaceAll(data.dump(), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(std::string(kPage), {{"@STYLE@", std::string(kStyle)},
                                                  {"@SCRIPT@", std::string(kScript)},
                                                  {"@STYLE_HASH@", Base64(kStyleHash)},
                                                  {"@SCRIPT_HASH@", Base64(kScriptHash)},
                                                  {"@DATA@", block}});
}

}  // namespace ranktape::pictures
