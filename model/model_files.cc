// The files of the blocking model, and the effects of faults on them.

#include <algorithm>
#include <utility>

#include "model/model_state.h"

namespace ranktape {

uint64_t Model::FileAt(TextId path) {
  uint64_t& file = names_[path];
  if (file == 0) file = ++files_;
  return file;
}

void Model::ChangePaths(const Action& action) {
  if (action.act == Act::kRename || action.act == Act::kLink)
    names_[action.new_path()] = FileAt(action.path());
  if (action.act == Act::kRemove ||
      (action.act == Act::kRename && action.path() != action.new_path()))
    names_.erase(action.path());
}

void Model::UseFile(size_t p, Action action) {
  ProgramState& state = states_[p];
  if (action.UsesOpenFile() && !state.files.contains(action.handle())) return;
  run_.file_order.emplace_back(p, state.next - 1);
  if (action.Failed()) return Emit(p, action);
  if (action.act == Act::kOpen) return Open(p, action);
  if (action.act == Act::kWrite || action.act == Act::kRead) return Transfer(p, action);
  ChangePaths(action);
  if (action.act == Act::kClose) state.files.erase(action.handle());
  Emit(p, action);
}

void Model::Open(size_t p, Action action) {
  const Chance::Type type =
      action.mode == OpenMode::kRead ? Chance::kOpenForReading : Chance::kOpenForWriting;
  const FaultIndex fault =
      Offer(p, {.type = type, .path = job_.texts[action.path()].c_str()}, action);
  if (states_[p].ended) return;
  if (fault && plan_[*fault].fault.kind == FaultKind::kRemoveBeforeOpen) {
    action.set_os_error(plan_[*fault].fault.code);
    return Fail(p, action, action);
  }
  action.file = FileAt(action.path());
  states_[p].files[action.handle()] = {.open = action, .fault = fault};
  Emit(p, action);
}

void Model::Transfer(size_t p, Action action) {
  OpenFile& file = states_[p].files[action.handle()];
  const uint64_t so_far = std::exchange(file.bytes, file.bytes + action.bytes());
  if (!file.fault || plan_[*file.fault].fault.on_read != (action.act == Act::kRead))
    return Emit(p, action);
  const size_t index = *file.fault;
  const Fault& fault = plan_[index].fault;
  Action before_fault = action;
  before_fault.set_bytes(fault.BytesBefore(so_far, action.bytes()));
  if (before_fault.bytes() == action.bytes()) return Emit(p, action);

  file.fault.reset();
  action.set_bytes(action.bytes() - before_fault.bytes());
  if (before_fault.bytes() > 0 || !fault.Is(kStorageErrors)) Emit(p, before_fault);
  Fire(p, index, file.open);
  if (states_[p].ended) return;
  if (fault.Is(kStorageErrors)) {
    action.set_bytes(0);
    action.set_os_error(fault.code);
    return Fail(p, action, file.open);
  }
  if (fault.kind == FaultKind::kReadDuringWrite) ActReader(p, index, file.open);
  if (fault.kind == FaultKind::kWriteDuringRead) ActWriter(p, index, file.open);
  Emit(p, action);
}

// Where the file ends up that the program is writing at its action `from`.
TextId Model::FinalPath(size_t p, size_t from, TextId written) const {
  const Actions& own = job_.programs[p].actions;
  for (size_t i = from; i < own.size(); ++i) {
    const Action& later = own.Peek(i);
    if (!later.IsFile() || later.path() != written) continue;
    if (later.act == Act::kOpen && later.mode != OpenMode::kRead) break;
    if (later.new_path() != 0 && !later.Failed()) return later.new_path();
  }
  return written;
}

// What another process on the tape reads, or else where the file being written ends up.
TextId Model::ReaderPath(size_t writer, const Fault& fault, TextId written) const {
  const TextId final_path = FinalPath(writer, states_[writer].next, written);
  TextId found = 0;
  for (size_t p = 0; p < job_.programs.size(); ++p) {
    for (const size_t index : job_.programs[p].actions.Find(AnyOf(Act::kOpen))) {
      const Action& action = job_.programs[p].actions.Peek(index);
      if (p == writer || action.mode != OpenMode::kRead) continue;
      if (!fault.Matches(job_.texts[action.path()].c_str())) continue;
      if (action.path() == written) return written;
      if (found == 0 || action.path() == final_path) found = action.path();
    }
  }
  return found != 0 ? found : final_path;
}

void Model::ActReader(size_t writer, size_t fault, const Action& open) {
  const TextId path = ReaderPath(writer, plan_[fault].fault, open.path());
  run_.firings[fault].reader_path = job_.texts[path];
  const size_t p = out_.programs.size();
  out_.programs.push_back({.actions = Actions(out_.table), .name = "reader"});
  const uint64_t file = FileAt(path);
  for (const Act act : {Act::kOpen, Act::kRead, Act::kClose}) {
    const Flags flags = act == Act::kRead && plan_[fault].fault.mapped ? kMapped : 0;
    Emit(p, Action{.act = act, .flags = flags, .file = act == Act::kOpen ? file : 0}
                .set_path(path)
                .set_handle(1));
  }
  out_.programs[p].end = {.code = file == open.file ? 1 : 0, .time = ++clock_};
}

// It saves the path once more as another process on the tape does, or else in place.
Program Model::WriterOf(size_t reader, TextId path) const {
  constexpr uint64_t kBytes = 4096;
  Program writer{.actions = Actions(out_.table), .name = "writer"};
  Action open{.act = Act::kOpen, .mode = OpenMode::kWrite};
  open.set_path(path).set_handle(1);
  for (size_t p = job_.programs.size(); p-- > 0;) {
    if (p == reader || job_.programs[p].is_earlier) continue;
    for (const size_t index : job_.programs[p].actions.Find(AnyOf(Act::kOpen))) {
      const Action& own = job_.programs[p].actions.Peek(index);
      if (own.mode == OpenMode::kRead || own.Failed() ||
          (own.path() != path && FinalPath(p, index + 1, own.path()) != path))
        continue;
      std::tie(open.mode, open.site, open.stack) = std::tie(own.mode, own.site, own.stack);
      open.set_path(own.path());
      writer.owner = job_.RankOf(p);
    }
  }
  writer.actions.push_back(open);
  writer.actions.push_back(
      Action{.act = Act::kWrite}.set_path(open.path()).set_handle(1).set_bytes(kBytes));
  writer.actions.push_back(Action{.act = Act::kClose}.set_path(open.path()).set_handle(1));
  if (open.path() != path)
    writer.actions.push_back(Action{.act = Act::kRename}.set_path(open.path()).set_new_path(path));
  return writer;
}

void Model::ActWriter(size_t reader, size_t fault, const Action& open) {
  const Program& writer = run_.firings[fault].writer = WriterOf(reader, open.path());
  const size_t p = out_.programs.size();
  out_.programs.push_back(writer);
  out_.programs[p].actions.Truncate(0);
  for (Action action : writer.actions) {
    if (action.act == Act::kOpen) action.file = FileAt(action.path());
    ChangePaths(action);
    Emit(p, action);
  }
  out_.programs[p].end.time = ++clock_;
}

}  // namespace ranktape
