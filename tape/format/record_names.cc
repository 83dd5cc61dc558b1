#include "tape/format/record_names.h"

#include <capnp/schema.h>

#include "tape/format/tape.capnp.h"

namespace ranktape {
namespace {

// By bit.
constexpr const char* kFlagNames[] = {
    "continues", "blocking", "device",  "event",   "waited",  "tensor",   "segment",
    "pooled",    "nccl",     "helper",  "command", "busy",    "keeps",    "skips",
    "kills",     "gap",      "onHost",  "may",     "inGraph", "thread",   "mapped",
    "symbolic",  "pinned",   "earlier", "byRank",  "inLoop",  "pastLoop", "conditional"};

}  // namespace

std::string NameOf(Kind kind) {
  const auto kinds = capnp::Schema::from<schema::Kind>().getEnumerants();
  const auto index = static_cast<unsigned>(kind);
  return index < kinds.size() ? kinds[index].getProto().getName().cStr() : std::to_string(index);
}

std::vector<std::string> NamesOf(Flags flags) {
  std::vector<std::string> names;
  for (size_t bit = 0; bit < std::size(kFlagNames); ++bit) {
    if ((flags >> bit & 1) != 0) names.emplace_back(kFlagNames[bit]);
  }
  return names;
}

}  // namespace ranktape
