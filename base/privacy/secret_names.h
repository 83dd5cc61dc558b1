// Decides whether `NAME=VALUE` holds a secret, from the name and from the look of the value.
// secrets.cc finds such pairs in text and asks here. Training code is full of keys and tokens that
// are not secrets, so `--wandb-key` must be told from `--metric-key`, and `HF_TOKEN` from
// `pad_token`.
#pragma once

#include <cstdint>
#include <string_view>

namespace ranktape {

// How strongly the name of an option or a variable says that its value is a secret.
enum class Secrecy : uint8_t {
  kNone,   // metric_key, max_tokens, token_file
  kMaybe,  // key, foo_key: only a value that does not read as words is a secret
  kSure,   // password, api_key, HF_TOKEN
};
Secrecy SecrecyOf(std::string_view name);

// Whether the value is made of words and small numbers, as `val/loss_top1` and `LayerNorm.weight`
// are.
bool ReadsAsWords(std::string_view value);
// Whether the word has a run of 20 or more letters and digits, in mixed case, that does not read as
// words. A hexadecimal hash has only one case, so it does not count.
bool LooksRandom(std::string_view word);
// Whether the value only stands in for a secret, as `None`, `$HF_TOKEN`, `<pad>`, `***` and the
// path of a key file do.
bool IsPlaceholder(std::string_view value);

}  // namespace ranktape
