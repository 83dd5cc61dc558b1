// A history and its verdict as events: what both kinds of picture draw.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "analysis/diagnosis/finding.h"
#include "analysis/report/pictures/axes.h"
#include "model/wait_graph.h"

namespace ranktape::pictures {

enum class Look : uint8_t {
  kCall,
  kGroup,
  kWait,
  kStep,
  kRead,
  kWrite,
  kError,
  kGap,
  kEnd,
  kOther
};
inline constexpr std::string_view kLookNames[] = {"call",  "group", "wait",    "step", "read",
                                                  "write", "error", "omitted", "end",  "other"};

// Nothing for what is bookkeeping, or is drawn as memory.
std::optional<Look> LookOf(const Action& action);

struct Event {
  size_t index = 0;  // Of its action. The one after the last is the program's end.
  Look look = Look::kOther;
  Span order;
  std::optional<Span> time;
  bool is_open = false;        // The host did not come back from it.
  bool is_unfinished = false;  // A call that nothing issued so far can finish.
  bool is_mispaired = false;   // A call that is paired with one that differs.
  bool is_focus = false;
};

class Scene {
 public:
  Scene(const History& history, const Verdict& verdict);

  const History& history() const { return history_; }
  const Job& job() const { return history_.job; }
  const Verdict& verdict() const { return verdict_; }
  const WaitGraph& graph() const { return graph_; }
  const Axes& axes() const { return axes_; }

  // The first cause or, where the verdict places none, the earliest unfinished call.
  const std::optional<Position>& focus() const { return focus_; }
  // On the axis of calls.
  std::optional<uint64_t> focus_tick() const { return focus_tick_; }
  // Of one device; 0 if unknown.
  uint64_t Capacity() const;
  bool IsCulprit(size_t program) const;
  // The call that the rank waits in, or else its oldest unfinished one.
  std::optional<Devices::Call> PendingCall(Rank rank) const;
  // "waiting", "exit 1", "not on the tape"
  std::string StateOf(size_t program) const;

  // In the program's order.
  void ForEachEvent(size_t program, const std::function<void(const Event&)>& visit) const;

 private:
  std::optional<Position> FindFocus() const;

  const History& history_;
  const Verdict& verdict_;
  WaitGraph graph_;
  Axes axes_;
  std::optional<Position> focus_;
  std::optional<uint64_t> focus_tick_;
};

}  // namespace ranktape::pictures
