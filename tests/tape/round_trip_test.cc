// Seeded random text tapes and frames read back as they were written.

#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/words.h"
#include "tape/format/frames.h"
#include "tape/text/text.h"

namespace ranktape {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  uint64_t Any() { return random_(); }
  size_t Below(size_t count) { return random_() % count; }
  std::string OneOf(std::initializer_list<const char*> texts) {
    return texts.begin()[Below(texts.size())];
  }
  std::string Bytes(size_t most) {
    std::string bytes(Below(most), '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    return bytes;
  }
  // Of what the syntax gives a meaning.
  std::string Name() {
    std::string name;
    for (size_t left = 1 + Below(3); left > 0; --left) {
      name += OneOf({"a",       "7",    "MiB",    " ",      "'",        "\"",
                     "\\",      "#",    "=",      ",",      "[",        "]",
                     ":",       "\n",   "\xE9",   "é",      "\xC2\xA0", "\xE2\x80\xAE",
                     "fails",   "gloo", "mapped", "tensor", "command",  "symbolic",
                     "blocking"});
    }
    return Quote(name);
  }

  // Each `@` becomes a name, and each `%` one and the same.
  std::string Line() {
    const std::string form = OneOf({"all_reduce bf16[2,3] op=max stream=@",
                                    "broadcast u8[0] root=1",
                                    "barrier",
                                    "step",
                                    "step",
                                    "all_to_all i64[4] even",
                                    "gather f32[] root=0 uneven",
                                    "send f16[5] peer=1",
                                    "sync",
                                    "sync event=@",
                                    "query stream=@",
                                    "record @",
                                    "wait @ stream=@",
                                    "stream @ blocking",
                                    "alloc % 1.5KiB tensor\n  free %",
                                    "alloc @ 3 fails",
                                    "write @ 4096",
                                    "read @ 1 mapped",
                                    "open % append\n  fsync %\n  close %",
                                    "rename @ @",
                                    "link @ @ symbolic",
                                    "post @",
                                    "await",
                                    "remove @ fails=EIO",
                                    "error @ 3",
                                    "thread_dies @",
                                    "state @ @ loaded",
                                    "omitted 2 calls",
                                    "repeat 3:\n    step",
                                    "batch:\n    recv i8[1] peer=0"});
    const std::string same = Name();
    std::string line = "  ";
    for (const char c : form) line += c == '@' ? Name() : c == '%' ? same : std::string(1, c);
    if (Below(3) == 0) line += " site=" + Name();
    if (Below(9) == 0) absl::StrAppend(&line, " turn=", 1 + Below(9));
    return line + "\n";
  }

 private:
  std::mt19937_64 random_;
};

void ExpectSamePrograms(const Job& one, const Job& other) {
  ASSERT_EQ(one.programs.size(), other.programs.size());
  for (size_t p = 0; p < one.programs.size(); ++p) {
    const auto facts = [&](const Job& job) {
      const Program& program = job.programs[p];
      std::vector<std::string> all = {program.name, job.texts[program.end.message]};
      for (const Action& a : program.actions) {
        all.insert(all.end(),
                   {job.texts[a.Subject()], job.texts[a.new_path()], job.texts[a.state_type()],
                    job.texts[a.stream], job.texts[a.site], job.groups[a.group].name});
        all.push_back(absl::StrCat(static_cast<int>(a.act), " ", a.flags, " ", a.Quantity(), " ",
                                   a.Code(), " ", a.turn, " ", Index(a.peer)));
      }
      return all;
    };
    EXPECT_EQ(facts(one), facts(other));
  }
}

TEST(RoundTrip, ATextTape) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    Dice dice(seed);
    const std::string group = dice.Name();
    std::string text =
        absl::StrCat("ranks 3\ngroup ", group, " 2,0\nrank 0,2:\n  split group=", group, "\n");
    for (size_t blocks = 1 + dice.Below(3); blocks > 0; --blocks) {
      text += dice.OneOf({"rank 0-2:\n", "rank 1:\n", "rank 2,0:\n"});
      for (size_t lines = dice.Below(12); lines > 0; --lines) text += dice.Line();
    }
    text += "helper " + dice.Name() + ":\n  exit 1 message=" + dice.Name() + "\n";
    SCOPED_TRACE(text);
    const absl::StatusOr<Job> job = ParseText(text, "written");
    ASSERT_TRUE(job.ok()) << job.status();
    const absl::StatusOr<Job> again = ParseText(PrintText(*job), "printed");
    ASSERT_TRUE(again.ok()) << again.status();
    ExpectSamePrograms(*job, *again);
    ASSERT_EQ(PrintText(*again), PrintText(*job));
  }
}

Chunk RandomChunk(Dice& dice) {
  Chunk chunk{.process = dice.Any(), .lost = dice.Any(), .restates = dice.Below(2) == 0};
  chunk.records.resize(dice.Below(20));
  for (Record& record : chunk.records) {
    for (size_t i = 0; i < sizeof record; ++i)
      reinterpret_cast<uint8_t*>(&record)[i] = static_cast<uint8_t>(dice.Any());
  }
  for (size_t left = dice.Below(6); left > 0; --left) {
    Definition& definition = chunk.definitions.emplace_back();
    definition.id = static_cast<uint32_t>(dice.Any());
    definition.stack.resize(dice.Below(3), static_cast<uint32_t>(dice.Any()));
    if (definition.stack.empty()) definition.text = dice.Bytes(40);
  }
  return chunk;
}

std::string Flat(const Chunk& chunk) {
  std::string flat = absl::StrCat(chunk.process, " ", chunk.lost, " ", chunk.restates);
  for (const Record& record : chunk.records)
    flat.append(reinterpret_cast<const char*>(&record), sizeof record);
  for (const Definition& definition : chunk.definitions) {
    absl::StrAppend(&flat, "|", definition.id, " ", definition.text);
    for (const uint32_t frame : definition.stack) absl::StrAppend(&flat, ",", frame);
  }
  return flat;
}

TEST(RoundTrip, TheFramesOfATape) {
  const TempFolder folder = TempFolder::OnDisk().value();
  const std::string path = folder.path() + "/events";
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const Header header{.host = dice.Name(),
                        .faults = {dice.Name(), dice.Name()},
                        .session = dice.Any(),
                        .records_before = dice.Any()};
    std::string bytes = std::string(kTapeMagic) + EncodeFrame(header);
    std::vector<std::string> written;
    for (size_t left = dice.Below(5); left > 0; --left) {
      const Chunk chunk = RandomChunk(dice);
      bytes += EncodeFrame(chunk);
      written.push_back(Flat(chunk));
    }
    ASSERT_TRUE(WriteFile(path, bytes).ok());
    FrameReader file = FrameReader::Open(path).value();
    const Header& found = file.header();
    EXPECT_EQ(std::tie(found.host, found.faults, found.session, found.records_before),
              std::tie(header.host, header.faults, header.session, header.records_before));
    std::vector<std::string> read;
    ASSERT_TRUE(file.ReadChunks([&](const Chunk& chunk) { read.push_back(Flat(chunk)); }).ok());
    EXPECT_EQ(read, written);
  }
}

}  // namespace
}  // namespace ranktape
