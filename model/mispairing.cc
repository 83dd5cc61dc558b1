#include "model/mispairing.h"

#include <set>

namespace ranktape {

void MarkMispairedCalls(const Devices& devices, const CallNumbers& numbers, Job& job) {
  const auto number_of = [&](const Devices::Call& call) -> size_t {
    const auto own = numbers.find(call.rank);
    if (own == numbers.end() || !own->second.contains(call.action)) return call.slot;
    return own->second.at(call.action);
  };
  std::set<int> upset;
  for (const auto& [rank, own] : numbers) {
    for (const auto& [channel, member] : devices.ChannelsOf(static_cast<Rank>(rank)))
      upset.insert(channel);
  }
  for (const int id : upset) {
    const Devices::Channel& channel = devices.channels()[id];
    for (size_t slot = 0; Devices::CarriesCalls(channel.purpose) && slot < channel.slots.size();
         ++slot) {
      std::optional<size_t> expected;
      for (size_t member = 0; member < channel.members.size(); ++member) {
        const std::optional<Devices::Call> call = devices.CallAt(channel, member, slot);
        if (!call || !call->done) continue;
        if (!expected) expected = number_of(*call);
        if (expected == number_of(*call)) continue;
        const Action& action = devices.ActionOf(*call);
        return job.programs[call->rank].actions.push_back(
            Action{.act = Act::kBadData, .site = action.site}.set_bad_source(
                job.texts.Add(Info(action.operation).name)));
      }
    }
  }
}

}  // namespace ranktape
