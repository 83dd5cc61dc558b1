// Judges a name and a value, as in `NAME=VALUE`. Training code is full of keys and tokens that are
// no secrets, so `--wandb-key` must be told from `--metric-key`, and `HF_TOKEN` from `pad_token`.
#pragma once

#include <cstdint>
#include <string_view>

namespace ranktape {

enum class Secrecy : uint8_t {
  kNone,   // metric_key, max_tokens, token_file
  kMaybe,  // key, foo_key: only a value that does not read as words is a secret
  kSure,   // password, api_key, HF_TOKEN
};
Secrecy SecrecyOf(std::string_view name);

// Whether it is made of words and small numbers, as `val/loss_top1` and `LayerNorm.weight` are.
bool ReadsAsWords(std::string_view value);
// Whether it has a long run of both cases that is neither words nor a hash.
bool LooksRandom(std::string_view word);
// `None`, `$HF_TOKEN`, `<pad>`, `***`, or the path of a file that holds the secret.
bool IsPlaceholder(std::string_view value);

}  // namespace ranktape
