#include "recorder/supervisor/requests.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "recorder/shared/proc_stat.h"
#include "tape/job/sites.h"

namespace ranktape {
namespace {

constexpr uint64_t kTimeToDie = 5 * kSecond;

bool IsAlive(ProcessId process) {
  const ProcStat stat = ReadProcStat(PidOf(process));
  return !stat.is_dead && MakeProcessId(stat.start_ticks, PidOf(process)) == process;
}

// The recorded processes above it, nearest first.
std::vector<ProcessId> AncestorsOf(ProcessId process, const Collector& collector) {
  std::vector<ProcessId> ancestors;
  for (int pid = ReadProcStat(PidOf(process)).parent; pid > 1 && pid != getpid();) {
    const ProcStat stat = ReadProcStat(pid);
    if (const ProcessId id = MakeProcessId(stat.start_ticks, pid);
        collector.activities().contains(id))
      ancestors.push_back(id);
    pid = stat.parent;
  }
  return ancestors;
}

int RankOf(ProcessId process, const Collector& collector) {
  int rank = collector.activities().at(process).rank();
  for (const ProcessId ancestor : AncestorsOf(process, collector)) {
    if (rank < 0) rank = collector.activities().at(ancestor).rank();
  }
  return rank;
}

uint32_t MatchSites(const Session& session, const Request& request, const Collector& collector) {
  const std::string site = SiteOf(collector.window().Frames(request.process, request.subject),
                                  collector.header().own_folder);
  uint32_t faults = 0;
  for (uint32_t i = 0; i < session.fault_count; ++i)
    faults |= IsSite(session.faults[i].fault.site, site) ? 1U << i : 0;
  return faults;
}

std::vector<ProcessId> VictimsOf(const Fault& fault, const Request& request,
                                 const Collector& collector) {
  const std::vector<ProcessId> above = AncestorsOf(request.process, collector);
  std::vector<ProcessId> victims;
  for (const auto& [process, activity] : collector.activities()) {
    const int rank = RankOf(process, collector);
    const auto is_named_helper = [&, process = process, &activity = activity] {
      return !activity.is_rank() && process != request.process &&
             std::ranges::count(above, process) == 0 &&
             (fault.range_count == 0 || rank == request.rank) &&
             fnmatch(fault.helper, collector.window().Text(process, activity.name()).c_str(), 0) ==
                 0;
    };
    if (fault.KillsHelpers() ? is_named_helper() : fault.SharesHost(request.rank, rank))
      victims.push_back(process);
  }
  return victims;
}

// A host's processes die at once. So a launcher elsewhere is stopped until all are seen to be gone,
// and cannot take some for survivors that it has ended.
uint32_t KillOthers(const Fault& fault, const Request& request, Collector& collector) {
  const std::vector<ProcessId> victims = VictimsOf(fault, request, collector);
  std::set<ProcessId> stopped;
  for (const ProcessId victim : fault.KillsHelpers() ? std::vector<ProcessId>() : victims) {
    stopped.insert(victim);
    for (const ProcessId ancestor : AncestorsOf(victim, collector)) stopped.insert(ancestor);
  }
  const auto signal = [](const auto& processes, int number) {
    for (const ProcessId process : processes) {
      if (IsAlive(process)) kill(PidOf(process), number);
    }
  };
  signal(stopped, SIGSTOP);
  signal(victims, fault.code);
  const uint64_t deadline = Now() + kTimeToDie;
  while (fault.code == SIGKILL && std::ranges::any_of(victims, IsAlive) && Now() < deadline)
    usleep(1000);
  collector.Poll(true);
  signal(stopped, SIGCONT);
  return victims.size();
}

// The launcher is the outermost process above the rank that is not a shell, since a shell passes no
// signal on. With none, the rank is its own.
uint32_t SignalLauncher(const Fault& fault, const Request& request, Collector& collector) {
  constexpr std::string_view kShells[] = {"sh", "bash", "dash", "zsh"};
  ProcessId launcher = request.process;
  for (const ProcessId ancestor : AncestorsOf(request.process, collector)) {
    std::error_code ignored;
    const std::string program =
        std::filesystem::read_symlink("/proc/" + std::to_string(PidOf(ancestor)) + "/exe", ignored)
            .filename();
    if (std::ranges::count(kShells, program) == 0) launcher = ancestor;
  }
  collector.Note({.peer = -1, .result = fault.code, .kind = Kind::kSignalled});
  return kill(PidOf(launcher), fault.code) == 0 ? 1 : 0;
}

FileStop StopOf(const Session& session, const Request& request, const Collector& collector) {
  const std::vector<std::string> frames =
      collector.window().Frames(request.process, request.subject);
  return {.moment = request.moment,
          .path = {request.path, strnlen(request.path, sizeof request.path)},
          .site = SiteOf(frames, collector.header().own_folder),
          .stack = frames,
          .step = session.steps,
          .follows_fault = session.first_firing != 0};
}

}  // namespace

bool ExpectsRequests(const Session& session) {
  return session.watched_folder[0] != '\0' ||
         std::any_of(session.faults, session.faults + session.fault_count, [](const auto& entry) {
           return entry.fault.site[0] != '\0' || entry.fault.SparesRank() ||
                  entry.fault.kind == FaultKind::kKillHost;
         });
}

void KillHostOf(int rank, const Fault& fault, Collector& collector) {
  collector.Poll(true);
  KillOthers(fault, {.rank = rank}, collector);
}

void AnswerRequests(Session& session, Collector& collector,
                    const std::function<void(uint32_t, int)>& on_host_killed,
                    const std::function<void(const FileStop&)>& on_file_stop) {
  for (Request& request : session.requests) {
    if (request.state != Request::kAsked) continue;
    collector.Poll(true);
    if (request.type == Request::kMatchSites) {
      request.answer = MatchSites(session, request, collector);
    } else if (request.type == Request::kAtFile) {
      if (on_file_stop) on_file_stop(StopOf(session, request, collector));
    } else if (request.subject < session.fault_count) {
      const Fault& fault = session.faults[request.subject].fault;
      if (fault.kind == FaultKind::kKillHost) on_host_killed(request.subject, request.rank);
      request.answer = (fault.to_launcher ? SignalLauncher : KillOthers)(fault, request, collector);
    }
    request.state = Request::kAnswered;
  }
}

}  // namespace ranktape
