// NCCL's entry points that make, describe and end communicators.

#include <cstdlib>
#include <cstring>
#include <set>
#include <string_view>

#include "simulator/device/context.h"
#include "simulator/device/settings.h"
#include "simulator/nccl/group.h"
#include "simulator/nccl/result.h"

namespace ranktape::sim {
namespace {

constexpr unsigned kConfigMagic = 0xcafebeef;

std::string NameOf(std::string_view id) {
  return "communicator-" + std::to_string(std::hash<std::string_view>()(id));
}

std::string NameOf(const ncclUniqueId& id) {
  return NameOf(std::string_view(id.internal, sizeof id.internal));
}

ncclUniqueId IdOf(uint64_t number) {
  ncclUniqueId id = {};
  std::memcpy(id.internal, &number, sizeof number);
  return id;
}

// Every rank of a communicator can work out the id for growing it, though only one is asked.
ncclUniqueId GrowthId(const std::string& name) { return IdOf(std::hash<std::string>()(name)); }

// `blocking` comes in as the default.
ncclResult_t ReadConfig(const ncclConfig_t* config, bool& blocking) {
  if (config != nullptr) {
    if (config->magic != kConfigMagic) {
      return Fail(ncclInvalidArgument,
                  "ncclConfig_t argument not initialized via NCCL_CONFIG_INITIALIZER");
    }
    if (config->blocking == 0 || config->blocking == 1) {
      blocking = config->blocking == 1;
    } else if (config->blocking != NCCL_CONFIG_UNDEF_INT) {
      return Fail(ncclInvalidArgument, "Invalid config blocking attribute value %d",
                  config->blocking);
    }
  }
  if (const char* forced = std::getenv("NCCL_COMM_BLOCKING")) {
    if (forced == std::string_view("0") || forced == std::string_view("1")) {
      blocking = *forced == '1';
    }
  }
  return ncclSuccess;
}

ncclResult_t AddRank(Group& group, ncclComm_t* comm, const std::string& name, int ranks, int rank,
                     int device, const ncclConfig_t* config, bool blocking = true) {
  if (comm == nullptr) return Fail(ncclInvalidArgument, "newcomm argument is NULL");
  if (ranks < 1 || ranks > SharedRegion::kMaxRanks || rank < 0 || rank >= ranks) {
    return Fail(ncclInvalidArgument, "Invalid rank requested : %d/%d", rank, ranks);
  }
  if (const ncclResult_t result = ReadConfig(config, blocking)) return result;
  ActivateContext(device);
  const auto made = std::make_shared<Communicator>(device, blocking);
  *comm = Communicators::Add(made);  // At once, so that another thread can abort the wait.
  group.creations.push_back({made, comm, name, ranks, rank});
  return ncclSuccess;
}

ncclResult_t InitRank(ncclComm_t* comm, int ranks, const ncclUniqueId& id, int rank,
                      const ncclConfig_t* config) {
  return InGroup([&](Group& group) {
    if (const ncclResult_t result = CheckCuda()) return result;
    return AddRank(group, comm, NameOf(id), ranks, rank, ThisThread().device, config);
  });
}

template <typename Value>
ncclResult_t Describe(ncclComm_t comm, int* out, Value value) {
  std::shared_ptr<Communicator> communicator;
  if (const ncclResult_t result = FindReady(comm, communicator)) return result;
  if (out == nullptr) return Fail(ncclInvalidArgument, "output argument is NULL");
  *out = value(*communicator);
  return ncclSuccess;
}

}  // namespace

extern "C" {

ncclResult_t ncclGetVersion(int* version) {
  if (version == nullptr) return ncclInvalidArgument;
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  if (id == nullptr) return Fail(ncclInvalidArgument, "out argument is NULL");
  // With NCCL_COMM_ID, every rank makes the same id for itself.
  const char* fixed = std::getenv("NCCL_COMM_ID");
  *id = IdOf(fixed != nullptr ? std::hash<std::string_view>()(fixed) : UniqueNumber());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return InitRank(comm, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return InitRank(comm, ranks, id, rank, config);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int ranks, int rank, int id_count,
                                      ncclUniqueId* ids, ncclConfig_t* config) {
  if (ids == nullptr || id_count < 1 || id_count > ranks) {
    return Fail(ncclInvalidArgument, "improper usage of ncclCommInitRank: nId = %d, nranks=%d",
                id_count, ranks);
  }
  return InitRank(comm, ranks, ids[0], rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int ranks, const int* devices) {
  return InGroup([&](Group& group) {
    if (const ncclResult_t result = CheckCuda()) return result;
    if (comms == nullptr || ranks < 0) {
      return Fail(ncclInvalidArgument, "Invalid device count requested : %d", ranks);
    }
    const std::string name = NameOf(std::to_string(UniqueNumber()));
    for (int rank = 0; rank < ranks; ++rank) {
      const int device = devices != nullptr ? devices[rank] : rank;
      if (!IsDevice(device)) {
        return Fail(devices != nullptr ? ncclInvalidArgument : ncclUnhandledCudaError,
                    "Invalid device %d (totalnDev=%zu)", device, VisibleGpus().size());
      }
      if (const auto result = AddRank(group, &comms[rank], name, ranks, rank, device, nullptr)) {
        return result;
      }
    }
    return ncclSuccess;
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child,
                           ncclConfig_t* config) {
  return InGroup([&](Group& group) {
    Creation creation = {.handle = child, .color = color, .key = key};
    if (const ncclResult_t result = FindReady(comm, creation.parent)) return result;
    if (child == nullptr) return Fail(ncclInvalidArgument, "newcomm argument is NULL");
    Communicator& parent = *creation.parent;
    bool blocking = config != nullptr || parent.blocking();
    if (const ncclResult_t result = ReadConfig(config, blocking)) return result;
    *child = nullptr;
    if (color != NCCL_SPLIT_NOCOLOR) {
      creation.made = std::make_shared<Communicator>(parent.device(), blocking);
    }
    creation.name = parent.NextName("split");
    group.creations.push_back(std::move(creation));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* list, int count, ncclComm_t* child,
                            ncclConfig_t* config, int flags) {
  return InGroup([&](Group& group) {
    Creation creation = {.handle = child};
    if (const ncclResult_t result = FindReady(comm, creation.parent)) return result;
    if (child == nullptr || list == nullptr || count < 1) {
      return Fail(ncclInvalidArgument, "ncclCommShrink : invalid argument");
    }
    Communicator& parent = *creation.parent;
    const std::set<int> excluded(list, list + count);
    if (excluded.contains(parent.region().rank())) {
      return Fail(ncclInvalidArgument, "An excluded rank must not call ncclCommShrink");
    }
    bool blocking = config != nullptr || parent.blocking();
    if (const ncclResult_t result = ReadConfig(config, blocking)) return result;
    std::string survivors;
    for (int rank = 0; rank < parent.region().ranks(); ++rank) {
      if (excluded.contains(rank)) continue;
      if (rank == parent.region().rank()) creation.rank = creation.ranks;
      ++creation.ranks;
      survivors += std::to_string(rank) + ',';
    }
    if ((flags & NCCL_SHRINK_ABORT) != 0) parent.Stop();
    *child = nullptr;
    creation.made = std::make_shared<Communicator>(parent.device(), blocking);
    creation.name = parent.NextName(NameOf(survivors));
    group.creations.push_back(std::move(creation));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId* id) {
  std::shared_ptr<Communicator> communicator;
  if (const ncclResult_t result = FindReady(comm, communicator)) return result;
  if (id == nullptr) return Fail(ncclInvalidArgument, "uniqueId argument is NULL");
  *id = GrowthId(communicator->PeekName("grow"));
  return ncclSuccess;
}

ncclResult_t ncclCommGrow(ncclComm_t comm, int ranks, const ncclUniqueId* id, int rank,
                          ncclComm_t* grown, ncclConfig_t* config) {
  if (comm == nullptr) {
    return id != nullptr ? InitRank(grown, ranks, *id, rank, config)
                         : Fail(ncclInvalidArgument, "A new rank needs the uniqueId");
  }
  return InGroup([&](Group& group) {
    std::shared_ptr<Communicator> parent;
    if (const ncclResult_t result = FindReady(comm, parent)) return result;
    if (rank != -1 || ranks <= parent->region().ranks()) {
      return Fail(ncclInvalidArgument, "An existing rank passes -1, and a larger number of ranks");
    }
    return AddRank(group, grown, NameOf(GrowthId(parent->NextName("grow"))), ranks,
                   parent->region().rank(), parent->device(), config,
                   config != nullptr || parent->blocking());
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  std::shared_ptr<Communicator> communicator;
  if (const ncclResult_t result = FindReady(comm, communicator)) return result;
  if (communicator->finalized.exchange(true)) {
    return Fail(ncclInvalidArgument, "The communicator was already finalized");
  }
  if (communicator->blocking()) {
    Stream::Wait(communicator->stream().Frontier());
    return ncclSuccess;
  }
  communicator->state = ncclInProgress;
  communicator->stream().Enqueue({.run = [communicator] { communicator->state = ncclSuccess; }});
  return communicator->state;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  if (CheckProcess() != cudaSuccess) return CheckCuda();
  const std::shared_ptr<Communicator> communicator = Communicators::Find(comm);
  if (communicator == nullptr || communicator->state == ncclInProgress) {
    return Fail(ncclInvalidArgument, "The communicator is busy or was already destroyed");
  }
  // The handle stays valid during the wait, so that a watchdog can still abort it.
  Stream::Wait(communicator->stream().Frontier());
  communicator->Leave();
  if (GetSettings().transport.Always(Rule::kDestroy)) communicator->AwaitLeaving();
  Communicators::Remove(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  if (CheckProcess() != cudaSuccess) return CheckCuda();
  const std::shared_ptr<Communicator> communicator = Communicators::Remove(comm);
  if (communicator == nullptr) return Fail(ncclInvalidArgument, "Corrupted comm object detected");
  communicator->Stop();
  communicator->Leave();
  return ncclSuccess;
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
  if (comm == nullptr) return ncclSuccess;
  std::shared_ptr<Communicator> communicator;
  if (const ncclResult_t result = FindReady(comm, communicator)) return result;
  if (flags != 0) return Fail(ncclInvalidArgument, "Invalid revoke flags %d", flags);
  communicator->Stop();
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const std::shared_ptr<Communicator> communicator = Communicators::Find(comm);
  if (communicator == nullptr || state == nullptr) {
    return Fail(ncclInvalidArgument, "ncclGetAsyncError : invalid argument");
  }
  *state = communicator->Poll();
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) {
  return Describe(comm, count, [](const Communicator& c) { return c.region().ranks(); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) {
  return Describe(comm, rank, [](const Communicator& c) { return c.region().rank(); });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) {
  return Describe(comm, device, [](const Communicator& c) { return c.device(); });
}

}  // extern "C"
}  // namespace ranktape::sim
