#include "base/privacy/secrets.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_replace.h"
#include "base/privacy/host_names.h"

namespace ranktape {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::string Masked(const std::string& text, TextKind kind = TextKind::kMessage) {
  return Masker().Mask(text, kind);
}

// Puts the value where the form has a `§`. All values here are made up.
void ExpectMasked(const std::string& form, const std::string& value,
                  TextKind kind = TextKind::kMessage) {
  const std::string expected = absl::StrReplaceAll(form, {{"§", "***"}});
  EXPECT_EQ(Masked(absl::StrReplaceAll(form, {{"§", value}}), kind), expected) << value;
  EXPECT_EQ(Masked(expected, kind), expected);
}

TEST(Secrets, AreKnownByWhatStandsBeforeThem) {
  for (const char* form : {
           "401 for url: https://example.invalid/m?token=§",
           "https://b.example.invalid/k?X-Amz-Signature=§&download=true failed",
           "with url: /c/b?sp=r&sig=§ (Caused by x)",
           "cannot clone https://§@example.invalid/r.git",
           "Authorization: Bearer §",
           "{'n': 1, 'api_key': '§'}",
           R"({"clientSecret": "§", "lr": 0.1})",
           R"(body="{\"access_token\": \"§\"}")",
           "curl -H 'Cookie: §' x",
           "X-Api-Key: §",
           "login(user=ann, password=§, n=3)",
           "AccountName=a;AccountKey=§;EndpointSuffix=x",
           "PGPASSWORD=§ psql",
           "export MY_SERVICE_KEY=§; python a.py",
           "python a.py --wandb-key § --lr 3",
           "python a.py --hf_token=§ --lr 3",
           "Command '['a.py', '--api-key', '§']' returned 1",
           "wandb login --relogin § && python a.py",
           "docker login -u ann -p § registry",
           "curl -s -u § x",
           "[('accept', 'all'), ('x-api-key', '§')]",
           "No such file: /run/https:/§@example.org/a.pt",
           "Incorrect API key provided: §.",
           "Invalid token: §",
           "<SessionToken>§</SessionToken>",
           "aws configure set aws_secret_access_key §",
           "bad wandb key § given",
           "logger.wandb.api_key=§",
       }) {
    for (const char* value : {"FAKEVALUE", "abcdefghijklmnopqrst", "x7Qp2-Lm9_zR4k"}) {
      ExpectMasked(form, value);
    }
  }
  ExpectMasked("postgres://§@db/x", "ann:p@ss");
  ExpectMasked("s3://§@bucket/x", "ann:ab/cd+ef");
  ExpectMasked("password='§' was refused", "two words");
  ExpectMasked("--password §", "1234");
  ExpectMasked("sent Basic § twice", "YW5uOmZha2VwYXNz");
  ExpectMasked("--other-key §", "3f2a9c1b-77aa-4c1d-9e0f-0a1b2c3d4e5f");
}

TEST(Secrets, AreKnownByTheirShape) {
  for (const char* prefix : {"hf_", "sk-", "sk-proj-", "ghp_", "github_pat_", "glpat-", "xoxb-",
                             "AIza", "eyJ", "AKIA"}) {
    for (const char* tail : {"abcdefghijklmnopqrstuvwxyzabcdefgh", "FAKE0FAKE1FAKE2F"}) {
      ExpectMasked("refused § today", std::string(prefix) + tail);
      ExpectMasked("/data/§/a.pt", std::string(prefix) + tail, TextKind::kName);
    }
  }
  ExpectMasked("refused §", "0123456789abcdef0123456789abcdef01234567");
  ExpectMasked("refused §", "ghp_FAKE12");
  ExpectMasked("refused §", "qWeRtYuIoPaSdFgHjKlZxCvB");
  ExpectMasked("refused §", "fAkE7xQ2mZ/K7MDENG/bPxRfiCYq8Lw3Vn5TzKeY");
  ExpectMasked("-----BEGIN RSA PRIVATE KEY-----§-----END RSA PRIVATE KEY-----", "\nFAKE\nfake\n");
}

TEST(Secrets, AreMaskedWhereAMessageWasCutOff) {
  std::string start;
  while (start.size() < 280) start += "and so on ";
  ExpectMasked(start + "§", "hf_abcde");
  ExpectMasked(start + "https://§", "ann:fakepa");
  ExpectMasked(start + "{'password': '§", "two wo");
  ExpectMasked(start + "§", "0123456789abcdef01234567");
}

TEST(Secrets, TheTextOfTrainingStays) {
  for (const char* text : {
           "a.py --max-tokens 512 --tokenizer gpt2 --metric-key loss --key val/acc_top1",
           "--tokens-per-batch 4096 --eos-token </s> --use-auth-token --token-file /run/t --lr 1",
           "pad_token_id=0 pad_token=[PAD] eos_token='<|endoftext|>' token=None token: 50257",
           "tokens=123456789012 total_tokens: 1234567890 loss/token: 3.25e-05 key: 1700000000123",
           "KeyError: 'loss'",
           "KeyError: key 'model.layers.0.self_attn.q_proj.weight' not found",
           R"(Missing key(s) in state_dict: "encoder.LayerNorm.weight", "fc1.bias".)",
           "Unexpected keys: ['lm_head.weight'] num_key_value_heads=8 key_padding_mask=x",
           "/hub/snapshots/0123456789abcdef0123456789abcdef01234567/model.safetensors",
           "/runs/hf_3f2a9c1b0d4e/sk-learn-baseline/key=train/ckpt-3f2a9c1b0d4e5f60718293a4.pt",
           "revision 0123456789abcdef0123456789abcdef01234567 is gone",
           "hf_hub_download failed in Qwen2VLForConditionalGeneration and XLMRobertaForMaskedLM",
           "ncclDevKernel_AllReduce_Sum_f32_RING_LL _ZN4c10d16ProcessGroupNCCL8WorkNCCL4waitEv",
           "store based barrier on rank: 0, for key: store_based_barrier_key:1",
           "wait timeout after 600000ms, keys: /default_pg/0//cuda//0",
           "Invalid token: expected a string. Token indices are too long in the forward pass: 3",
           "https://example.invalid:8080/a/b?download=true git@example.invalid:a/b",
           "/src/tokenizer.py:41\tnext_token\n/src/auth.py:7\tget_password",
           "HF_TOKEN=$HF_TOKEN GOOGLE_APPLICATION_CREDENTIALS=/etc/sa.json PWD=/home/ann",
           "TOKENIZERS_PARALLELISM=false signature  5d41402a Basic configuration is missing",
       }) {
    EXPECT_EQ(Masked(text), text);
  }
}

TEST(Secrets, InCodeAreInStringsAndComments) {
  for (const char* form : {R"(login(token="§"))", R"(os.environ["HF_TOKEN"] = "§")",
                           R"(os.environ.setdefault("WANDB_API_KEY", "§"))",
                           R"(os.system("a --password § b"))", "f()  # token=§"}) {
    ExpectMasked(form, "fakevalue", TextKind::kCode);
  }
  for (const char* line : {"login(token=args.token)", "token = logits.argmax(-1)",
                           R"(password = os.environ["PASSWORD"])", R"(f(key="loss"))"}) {
    EXPECT_EQ(Masked(line, TextKind::kCode), line);
  }
}

TEST(Secrets, ThatDifferGetMasksThatDiffer) {
  Masker masker;
  for (const auto& [path, masked] : {std::pair("/token=one/a", "/token=***/a"),
                                     {"/token=two/a", "/token=***2/a"},
                                     {"/token=one/b", "/token=***/b"}}) {
    EXPECT_EQ(masker.Mask(path, TextKind::kName), masked);
  }
}

TEST(Secrets, AnyBytesCanBeMasked) {
  const std::vector<std::string> pieces = {
      "token", "--key", "=", ":",  " ",    "'",   "\"",     "\\",      "://", "@", "?",
      "&",     "hf_",   "[", "\n", "\xff", "abc", "Bearer", "Cookie:", "(",   "/", {'\0'}};
  std::mt19937 random(1);
  for (int i = 0; i < 20'000; ++i) {
    std::string text;
    for (size_t count = random() % 12; count > 0; --count) text += pieces[random() % pieces.size()];
    size_t last = 0;
    for (const Secret& secret : Masker().Find(text, TextKind::kMessage)) {
      ASSERT_TRUE(last <= secret.begin && secret.begin < secret.end && secret.end <= text.size())
          << text;
      last = secret.end;
    }
  }
}

TEST(HostNames, AreKnownByTheirPlace) {
  for (const char* text : {
           "GET http://zeus/a failed",
           "ann@zeus: Permission denied",
           "at Zeus:29500",
           "zeus:12:13 [0] NCCL INFO",
           "Connection closed by remote peer zeus<4000>",
           "timed out while trying to connect to (zeus, 29500).",
           "could not connect to zeus.",
           "connect to host zeus port 22",
           "HTTPConnectionPool(host='zeus', port=80)",
           "MASTER_ADDR=zeus",
           "  host      : zeus",
           "srun: error: zeus: task 1: Killed",
           "*** JOB 12 ON zeus CANCELLED AT",
           "rank 3 with PID 0 on node zeus exited",
           "zeus is unreachable",
       }) {
    EXPECT_THAT(FindHostNames(text), ElementsAre("zeus")) << text;
  }
  EXPECT_THAT(FindHostNames("lost nodes zeus,hera"), ElementsAre("hera", "zeus"));
  EXPECT_THAT(FindHostNames("at zeus.acme.com"), ElementsAre("zeus", "zeus.acme.com"));
  EXPECT_THAT(FindHostNames("cannot connect to the server at train.py:1234; node failure, and "
                            "the peer closed it in torch.distributed on cuda:0"),
              IsEmpty());
}

TEST(Secrets, AreFoundAfterAQuotedHeaderADashOrABotsName) {
  const auto mask = [](std::string_view text) { return Masker().Mask(text, TextKind::kMessage); };
  EXPECT_EQ(mask("curl -H \"Accept: a b\" -u bob:p4ss x"), "curl -H \"Accept: a b\" -u *** x");
  EXPECT_EQ(mask("a.py --api-key -Xk6x9QzAb3_kP -v"), "a.py --api-key *** -v");
  EXPECT_EQ(mask("a.py --api-key -use-the-default"), "a.py --api-key -use-the-default");
  EXPECT_EQ(mask("https://example.org/bot123456789:AAbB8x9QzAbCdEfGh12Ij34/send"),
            "https://example.org/bot***/send");
  EXPECT_EQ(mask("/run/s3:/ann:a/b9@bucket/a.pt"), "/run/s3:/***@bucket/a.pt");
}

}  // namespace
}  // namespace ranktape
