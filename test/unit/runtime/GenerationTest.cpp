// Tests generation on a hand-built plan: its cache, its workers and the C API.

#include "runtime/format/Manifest.h"
#include "runtime/generate/Engine.h"
#include "runtime/generate/PlanModel.h"
#include "test/unit/runtime/TestPlan.h"

#include <csignal>
#include <raddle/engine.h>

namespace raddle::test {
namespace {
using namespace format;
using runtime::PlanModel;
using Tokens = std::vector<int64_t>;

// As the kernels have them.
constexpr int64_t kVocabulary = 97;
constexpr int64_t kPageTokens = 16;

void buildDecoder(TestPlan &plan) {
  uint32_t count = plan.extent("t", 0, 0);
  std::vector table = {plan.extent("s", 3, 0), plan.extent("p", 3, 1)};
  uint32_t samples = plan.extent("n", 4, 0);
  uint32_t pages = plan.coordinate(0);
  plan.manifest.mutable_symbols()->rbegin()->set_is_cache_pages(true);

  Buffer tokens = plan.input("tokens", I64, {count});
  Buffer positions = plan.input("positions", I64, {count});
  Buffer sequences = plan.input("sequences", I64, {count});
  Buffer pageTable = plan.input("page_table", I64, table);
  Buffer sampled = plan.input("sampled", I64, {samples});
  uint32_t width = plan.constant(kVocabulary);
  Buffer logits = plan.output("logits", F32, {samples, width});
  for (int setting = Port::TOKENS; Port &port : *plan.manifest.mutable_inputs())
    port.set_setting(static_cast<Port::Setting>(setting++));
  plan.manifest.mutable_outputs(0)->set_setting(Port::LOGITS);

  Buffer cache = plan.variable(Variable::CACHE, pages);
  plan.program().mutable_variables(0)->add_shape(plan.constant(kPageTokens));
  uint32_t logitCount = plan.combine(Size::MUL, samples, width);
  Buffer own = plan.allocate(logitCount);
  plan.launch("remember", count, {positions, sequences, pageTable, tokens},
              cache);
  plan.launch("predict", samples,
              {positions, sequences, pageTable, sampled, cache}, own);
  plan.collective(Collective::ALL_REDUCE, 0, logitCount, own, logits);

  Generation &generation = *plan.manifest.mutable_generation();
  generation.set_page_tokens(kPageTokens);
  generation.set_vocabulary(kVocabulary);
  generation.set_max_positions(100);
}

Tokens continuationOf(Tokens tokens, int64_t count) {
  for (int64_t added = 0; added < count; ++added) {
    int64_t sum = 0;
    for (int64_t weight = 1; int64_t token : tokens)
      sum += weight++ * (token + 1);
    tokens.push_back(sum % kVocabulary);
  }
  return {tokens.end() - count, tokens.end()};
}

class GenerationTest : public FolderTest,
                       public testing::WithParamInterface<Target> {
protected:
  void SetUp() override { requireTarget(GetParam()); }

  void open(int devices, double hangTimeoutSeconds = 300) {
    TestPlan plan(path("m.plan"), {devices}, GetParam());
    buildDecoder(plan);
    ASSERT_THAT(plan.finish(), IsOk());
    model = take(PlanModel::open(
        path("m.plan"),
        {.threads = 1, .hangTimeoutSeconds = hangTimeoutSeconds},
        {.cacheTokens = 128, .stepTokens = 24}));
  }

  /// Checks three requests that do not fit the cache together, and returns the
  /// number of recoveries.
  int64_t generate(const std::function<void(int step)> &beforeStep) {
    runtime::Engine engine(*model);
    std::map<int64_t, Tokens> expected;
    std::map<int64_t, Tokens> received;
    for (const Tokens &prompt : {Tokens(35, 5), Tokens{96}, Tokens(20, 5)})
      expected[take(engine.submit({prompt, 30}))] = continuationOf(prompt, 30);
    std::vector<runtime::Token> tokens;
    for (int step = 0; step < 100; ++step) {
      beforeStep(step);
      EXPECT_THAT(engine.step(tokens), IsOk());
      for (const runtime::Token &token : tokens)
        received[token.request].push_back(token.token);
    }
    EXPECT_EQ(received, expected);
    return engine.usage().recoveries;
  }

  void signal(size_t rank, int number) {
    kill(model->session().workerProcessIds().at(rank), number);
  }

  std::unique_ptr<PlanModel> model;
};

TEST_P(GenerationTest, CacheLastsFromStepToStep) {
  open(/*devices=*/1);
  EXPECT_EQ(generate([](int) {}), 0);
}

TEST_P(GenerationTest, RequestsOutliveTheirWorkers) {
  open(/*devices=*/2);
  EXPECT_EQ(generate([&](int step) {
              if (step == 1 || step == 20)
                signal(step % 2, SIGKILL);
            }),
            2);
}

TEST_P(GenerationTest, RequestsOutliveAHangOfOneWorkerOrOfAll) {
  open(/*devices=*/2, /*hangTimeoutSeconds=*/0.5);
  // A busy machine may add hangs of its own.
  EXPECT_GE(generate([&](int step) {
              if (step == 5 || step == 20)
                signal(1, SIGSTOP);
              if (step == 20)
                signal(0, SIGSTOP);
            }),
            2);
}

INSTANTIATE_TEST_SUITE_P(All, GenerationTest,
                         testing::Values(Target::Cpu, Target::EmulatedCuda),
                         testing::PrintToStringParamName());

class EngineApiTest : public FolderTest {
protected:
  EngineApiTest() { buildDecoder(plan); }
  ~EngineApiTest() override { raddle_engine_close(engine); }

  raddle_status open(const raddle_engine_options *options = nullptr) {
    return raddle_engine_open(path("m.plan").c_str(), nullptr, options,
                              &engine);
  }

  raddle_engine_info describe() const {
    raddle_engine_info info = {sizeof info};
    raddle_engine_describe(engine, &info);
    return info;
  }

  TestPlan plan{path("m.plan"), {1}};
  raddle_engine *engine = nullptr;
};

TEST_F(EngineApiTest, StreamsAndCancels) {
  ASSERT_THAT(plan.finish(), IsOk());
  ASSERT_EQ(open(), RADDLE_OK) << raddle_last_error();
  Tokens prompt = {3, 1, 4};
  raddle_request request = {sizeof request, prompt.data(), prompt.size(), 4};
  int64_t kept = 0;
  int64_t dropped = 0;
  ASSERT_EQ(raddle_engine_submit(engine, &request, &kept), RADDLE_OK);
  ASSERT_EQ(raddle_engine_submit(engine, &request, &dropped), RADDLE_OK);
  EXPECT_EQ(describe().requests_waiting, 2);

  for (int step = 0; int64_t expected : continuationOf(prompt, 4)) {
    const raddle_token *tokens = nullptr;
    size_t count = 0;
    ASSERT_EQ(raddle_engine_step(engine, &tokens, &count), RADDLE_OK);
    ASSERT_EQ(count, ++step == 1 ? 2U : 1U);
    EXPECT_EQ(tokens->request, kept);
    EXPECT_EQ(tokens->token, expected);
    EXPECT_NEAR(tokens->log_probability, 1 - std::log(std::exp(1) + 96), 1e-6);
    EXPECT_EQ(tokens->finish,
              step == 4 ? RADDLE_FINISH_LENGTH : RADDLE_FINISH_NOT_YET);
    raddle_engine_cancel(engine, dropped);
  }
  EXPECT_EQ(describe().tokens_computed, 3 + 3 + 3);
  EXPECT_EQ(describe().cache_tokens_in_use, 0);
}

TEST_F(EngineApiTest, DescribesWhatCameWithTheModel) {
  std::string_view text = "{}";
  Attachments &attachments = *plan.manifest.mutable_attachments();
  attachments.set_model_name("sums");
  attachments.set_context_tokens(60);
  attachments.add_stop_tokens(2);
  attachments.add_stop_tokens(kVocabulary);
  attachments.add_files()->set_name("tokenizer.json");
  attachments.mutable_files(0)->set_blob(plan.blob(bytesOf(text)));
  ASSERT_THAT(plan.finish(), IsOk());
  raddle_engine_options options = {sizeof options, /*cache_tokens=*/70};
  ASSERT_EQ(open(&options), RADDLE_OK) << raddle_last_error();

  raddle_engine_info info = describe();
  EXPECT_EQ(info.vocabulary, kVocabulary);
  EXPECT_EQ(info.cache_tokens, 80);
  EXPECT_EQ(info.max_sequence_tokens, 60);
  EXPECT_STREQ(info.model_name, "sums");
  EXPECT_THAT(std::span(info.stop_tokens, info.stop_token_count),
              ElementsAre(2));
  ASSERT_EQ(info.file_count, 1U);
  EXPECT_STREQ(info.files->name, "tokenizer.json");
  EXPECT_EQ(std::string_view(static_cast<const char *>(info.files->data),
                             info.files->size_bytes),
            text);
}

TEST_F(EngineApiTest, MisuseIsAnError) {
  writeLookUpPlan(path("m.plan"));
  EXPECT_EQ(open(), RADDLE_INVALID_ARGUMENT);
  EXPECT_THAT(raddle_last_error(), HasSubstr("--mode generate"));
  ASSERT_THAT(plan.finish(), IsOk());
  raddle_session *session = nullptr;
  EXPECT_EQ(raddle_open(path("m.plan").c_str(), nullptr, &session),
            RADDLE_INVALID_ARGUMENT);
  EXPECT_THAT(raddle_last_error(), HasSubstr("raddle generate"));
  for (raddle_engine_options options :
       {raddle_engine_options{}, {sizeof(raddle_engine_options), -1}})
    EXPECT_EQ(open(&options), RADDLE_INVALID_ARGUMENT);

  ASSERT_EQ(open(), RADDLE_OK);
  int64_t number = 0;
  raddle_request promptless = {sizeof promptless, nullptr, 1, 1};
  EXPECT_EQ(raddle_engine_submit(engine, &promptless, &number),
            RADDLE_INVALID_ARGUMENT);
  EXPECT_EQ(raddle_engine_submit(engine, nullptr, &number),
            RADDLE_INVALID_ARGUMENT);
  EXPECT_EQ(raddle_engine_step(engine, nullptr, nullptr),
            RADDLE_INVALID_ARGUMENT);
}

TEST_F(EngineApiTest, CacheBeyondTheMemoryIsRefusedAtOnce) {
  plan.program().mutable_variables(0)->add_shape(plan.constant(1 << 16));
  ASSERT_THAT(plan.finish(), IsOk());
  raddle_engine_options options = {sizeof options, /*cache_tokens=*/1 << 30};
  EXPECT_EQ(open(&options), RADDLE_OUT_OF_MEMORY);
  EXPECT_THAT(raddle_last_error(), HasSubstr("fewer cache tokens"));
}

TEST_F(EngineApiTest, ManifestThatWouldMisleadTheEngineIsInvalid) {
  ASSERT_THAT(plan.finish(), IsOk());
  using Damage = std::pair<void (*)(Manifest &), const char *>;
  for (auto [damage, cause] : std::initializer_list<Damage>{
           {[](Manifest &m) { m.mutable_generation()->set_page_tokens(0); },
            "has 0 tokens"},
           {[](Manifest &m) { m.mutable_generation()->set_vocabulary(98); },
            "as wide as the vocabulary"},
           {[](Manifest &m) { m.mutable_inputs(1)->set_type(I32); },
            "'positions' is misplaced"},
           {[](Manifest &m) {
              m.mutable_programs(0)->mutable_variables(0)->clear_shape();
            },
            "number of pages"},
           {[](Manifest &m) {
              m.mutable_attachments()->add_files()->set_name("../x");
            },
            "not named as a file"}}) {
    Manifest manifest = take(PlanFile::open(path("m.plan"))).manifest();
    damage(manifest);
    EXPECT_THAT(validate(manifest, UINT64_MAX),
                FailsWith(Code::Corrupt, cause));
  }
}

} // namespace
} // namespace raddle::test
