// The pieces that the report's sentences are made of: how to name ranks, a call, a site or the end
// of a program. The other files of this folder use them, and so do the pictures.
#pragma once

#include <string>
#include <vector>

#include "tape/job/history.h"

namespace ranktape {

// "0,2-3". A list that is too long to read is shortened: "0,2,4,...,62 (32 in all)".
std::string FoldRanks(std::vector<Rank> ranks);
// "rank 1" or "ranks 0,2-3"
std::string NameRanks(const std::vector<Rank>& ranks);
// "all_reduce f32[8] at train.py:41", with the group, the peer and the reduction where they matter.
// For an init or a split, "the set-up of group world at train.py:9".
std::string DescribeAction(const Job& job, const Action& action);

// What the rule says, as a clause: "a send cannot finish before its receiver starts".
std::string DescribeRule(Rule rule);

// Looks up the programs, groups and texts that facts refer to, and gives a phrase for each.
class Phrases {
 public:
  explicit Phrases(const History& history) : history_(history), job_(history.job) {}

  const History& history() const { return history_; }
  const Job& job() const { return job_; }
  const std::string& Text(TextId id) const { return job_.texts[id]; }
  const std::string& GroupName(int group) const { return job_.groups[group].name; }
  std::string Call(const Action* call) const { return DescribeAction(job_, *call); }

  // "rank 3" or "rank 3's helper 'loader'". It is "a rank" if the input has no rank numbers.
  std::string Who(size_t program) const;
  // " at train.py:41", or nothing if the site is unknown.
  std::string At(TextId site) const;
  // ", inside generate() at train.py:31", if a package made the call. Otherwise nothing.
  std::string Inside(const Action* call) const;
  // ", last seen at train.py:41", or nothing if the site is unknown.
  std::string LastSeenAt(TextId site) const;
  // "exited with code 1", "was killed by SIGKILL" or "failed with KeyError: 'loss'"
  std::string HowItEnded(size_t program) const;

 private:
  const History& history_;
  const Job& job_;
};

}  // namespace ranktape
