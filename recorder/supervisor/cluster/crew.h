// One supervisor among the several of a job.
//
// Each writes its status to the noticeboard and reads the leader's, on a thread that alone waits
// for the file system. The leader is whoever claimed that first. It reads every status and keeps
// the watch, so a healthy job costs a few small files for each part and beat. When the leader
// leaves or falls silent, another takes over.
//
// Silence is counted in one's own beats that reached the board. So a file system that is slow for
// all, or a job that is suspended, makes nobody seem lost.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "recorder/supervisor/cluster/joining.h"
#include "recorder/supervisor/cluster/notices.h"

namespace ranktape {

// A fault has killed the host of this rank.
struct HostKill {
  uint32_t fault = 0;
  int rank = 0;
  uint64_t host = 0;  // A digest of its name.
};

class Crew {
 public:
  // What the supervisor is to do.
  struct Orders {
    std::optional<Round> round;
    std::optional<Ending> ending;
    std::vector<HostKill> kills;
    bool is_cut_off = false;  // From the board, so it has to keep its own watch.
  };

  Crew(const Recording& recording, Seat seat, const std::string& part_folder);
  ~Crew();

  // For the supervisor's thread. These never wait for the file system.
  Orders Report(const Pulse& pulse);
  void Answer(const Round& round, const Pulse& pulse, std::optional<PartSight> sight);
  void Announce(const HostKill& kill);
  void OrderEnd(Ending ending);

  // The part is whole. Waits for the others as long as is useful, and fills in how the whole job
  // ended and who speaks. `sleep` returns whether a signal has asked to stop.
  void Leave(const Pulse& pulse, Recorded& result, const std::function<bool()>& sleep);

  // For the leader's thread.
  const Recording& recording() const { return recording_; }
  const Seat& seat() const { return seat_; }
  // In beats.
  uint64_t patience() const { return seat_.timeout / period_; }
  // Waits for a beat. Returns the term in which this part leads, or 0 if it does not.
  uint64_t AwaitBeat();
  bool stops();
  bool is_ending();
  LeadStatus lead_status();
  void Publish(const std::function<void(Lead&)>& change);
  void Condemn(const Sentence& sentence);

 private:
  struct State {
    PartStatus status;
    Lead lead;           // Our own, or the last that was read.
    uint64_t leads = 0;  // The term, if it is ours.
    uint64_t beats = 0;  // That have been completed.
    uint64_t heard = 0;  // Beats of other leaders.
    uint64_t taken = 0;  // The last round that the supervisor was given.
    std::optional<std::pair<uint64_t, PartSight>> sight;
    std::optional<Ending> to_order;
    std::optional<Ending> ending;
    std::string report;
    std::vector<HostKill> to_announce;
    std::vector<HostKill> kills;
    bool is_cut_off = false;
    bool is_urgent = false;
    bool stops = false;
  };

  void KeepBeating();
  void Beat(bool is_last);
  void FollowOrLead(bool counts, bool is_last);
  void ExchangeOrders();
  bool ClaimVerdict(bool at_end);
  void AwaitDepartures(const std::function<bool()>& sleep);
  void Stop();

  const Recording& recording_;
  const Seat seat_;
  const uint64_t period_;
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
  // The beating thread's own.
  uint64_t term_ = 0;
  uint64_t silence_ = 0;
  uint64_t failed_beats_ = 0;
  std::set<uint32_t> known_kills_;
  std::thread beating_;
  std::thread leading_;
};

}  // namespace ranktape
