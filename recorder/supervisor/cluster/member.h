// Makes one supervisor a member of the cluster of supervisors that record a multi-host job.
//
// Each supervisor records the processes that it started into its own part of the tape. A hang can
// involve all parts, so the supervisors elect a leader, which runs the watchdog for the whole job
// (leader.h). The leader is whoever creates the next `lead-N` file first. When it leaves or stops
// sending heartbeats, another supervisor takes over.
//
// Every member writes a heartbeat to the mailbox and reads the leader's, on a background thread, so
// the supervisor's own thread never waits for the shared file system. While the job is healthy,
// this costs a few small file operations for each part and heartbeat.
//
// A host counts as lost after N of our own heartbeats were written with none from it. A file system
// that is slow for everyone, or a job that is suspended, therefore never makes a peer look dead.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "recorder/supervisor/cluster/membership.h"
#include "recorder/supervisor/cluster/messages.h"

namespace ranktape {

class ClusterMember {
 public:
  // What the cluster wants this supervisor to do.
  struct Orders {
    std::optional<LeaderQuery> query;  // To be answered with Answer.
    std::optional<Ending> ending;      // The job is to be ended for this reason.
    std::vector<HostKill> kills;       // `kill-host` faults that have fired in other parts.
    // The mailbox is out of reach, so the supervisor must run its own watchdog.
    bool is_cut_off = false;
  };

  ClusterMember(const Recording& recording, Membership membership, const std::string& part_folder);
  ~ClusterMember();

  // The next four methods are for the supervisor's thread, and never wait for the file system.
  // Report sets the progress that the next heartbeat will carry, and returns any new orders.
  Orders Report(const JobProgress& progress);
  void Answer(const LeaderQuery& query, const JobProgress& progress,
              std::optional<PartSnapshot> snapshot);
  void Announce(const HostKill& kill);
  void OrderEnd(Ending ending);

  // Call this once this supervisor's part of the tape is complete. It waits for the other
  // supervisors for as long as that is useful. Then it adds to `result` how the whole job ended,
  // and whether this supervisor is the one to print the verdict. `sleep` must pause briefly, and
  // return whether a signal has asked ranktape to stop.
  void Leave(const JobProgress& progress, Recorded& result, const std::function<bool()>& sleep);

  // The remaining methods are for the leader's thread.
  const Recording& recording() const { return recording_; }
  const Membership& membership() const { return membership_; }
  // How many heartbeats in a row a host may miss before it counts as lost.
  uint64_t max_missed_heartbeats() const { return membership_.timeout / period_; }
  // Waits until our next heartbeat has been sent. Returns the term in which this supervisor is the
  // leader, or 0 if it is not the leader.
  uint64_t AwaitHeartbeat();
  bool stops();
  bool is_ending();
  LeaderStatus leader_status();
  // Changes the message that goes out with the leader's next heartbeat.
  void Publish(const std::function<void(LeaderMessage&)>& change);
  // Orders all supervisors to end the job, and keeps the report for the verdict.
  void StopJob(const StopDecision& decision);

 private:
  struct State {
    PartStatus status;
    LeaderMessage leader;     // Our own, or the last one that we read.
    uint64_t leads = 0;       // The term, while we are the leader. Otherwise 0.
    uint64_t heartbeats = 0;  // How many we have completed.
    uint64_t heard = 0;       // How many heartbeats we have read from other leaders.
    uint64_t taken = 0;       // The last query that was handed to the supervisor.
    std::optional<std::pair<uint64_t, PartSnapshot>> snapshot;
    std::optional<Ending> to_order;
    std::optional<Ending> ending;
    std::string report;
    std::vector<HostKill> to_announce;
    std::vector<HostKill> kills;
    bool is_cut_off = false;
    bool is_urgent = false;  // The next heartbeat is to go out at once.
    bool stops = false;
  };

  void RunHeartbeats();
  void SendHeartbeat(bool is_last);
  void FollowOrLead(bool was_written, bool is_last);
  void ExchangeOrders();
  bool ClaimVerdict(bool at_end);
  void AwaitDepartures(const std::function<bool()>& sleep);
  void Stop();

  const Recording& recording_;
  const Membership membership_;
  const uint64_t period_;
  std::mutex mutex_;
  std::condition_variable changed_;
  State state_;
  // Only the heartbeat thread uses the next four.
  uint64_t term_ = 0;
  uint64_t silence_ = 0;  // Our heartbeats since the leader's last one.
  uint64_t failed_heartbeats_ = 0;
  std::set<uint32_t> known_kills_;
  std::thread heartbeat_thread_;
  std::thread leader_thread_;
};

}  // namespace ranktape
