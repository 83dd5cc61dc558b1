#include "tape/job/gaps.h"

#include <algorithm>

#include "tape/job/history.h"

namespace ranktape {

void EnterGaps(std::vector<Gap> gaps, History& history) {
  std::ranges::stable_sort(gaps, {}, &Gap::lack);
  std::set<std::string> said;
  for (Gap& gap : gaps) {
    history.lacks.insert(gap.lack);
    if (!said.insert(gap.why).second) continue;
    (RulesOutOk(gap.lack) ? history.gaps : history.notices).push_back(std::move(gap.why));
  }
}

}  // namespace ranktape
