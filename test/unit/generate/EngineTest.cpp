// Tests the engine, its scheduler and its pages, on a fake model.

#include "runtime/generate/Engine.h"
#include "test/unit/generate/FakeModel.h"
#include "test/unit/runtime/Fixture.h"

#include <numeric>
#include <random>
#include <set>

namespace raddle::test {
namespace {
using namespace runtime;

constexpr Limits kLimits = {.vocabulary = 50,
                            .pageTokens = 4,
                            .contextTokens = 200,
                            .cachePages = 64,
                            .eagerPages = 64,
                            .stepTokens = 16,
                            .stepRequests = 8};

Limits withPages(int64_t pages) {
  Limits limits = kLimits;
  limits.cachePages = limits.eagerPages = pages;
  return limits;
}

/// `first`, and the tokens that follow it in the vocabulary.
Tokens countFrom(int64_t first, int64_t length) {
  Tokens tokens(length);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

Error lostWorker() { return Error(Code::PeerLost, "a worker died"); }

/// An engine's user, who checks each token against the model's own.
struct Client {
  struct Stream {
    Tokens expected;
    Tokens received;
    Finish finish = Finish::NotYet;
    bool isCancelled = false;
  };

  explicit Client(const Limits &limits = kLimits) : model(limits) {}

  int64_t submit(const Request &request) {
    int64_t number = take(engine.submit(request));
    streams[number] = {model.expected(request)};
    return number;
  }

  void cancel(int64_t number) {
    engine.cancel(number);
    streams.at(number).isCancelled = true;
  }

  Status step() {
    Status status = engine.step(tokens);
    for (const Token &token : tokens) {
      Stream &stream = streams.at(token.request);
      EXPECT_FALSE(stream.isCancelled || stream.finish != Finish::NotYet);
      stream.finish = token.finish;
      EXPECT_EQ(token.finish == Finish::Error, !status.ok());
      if (token.finish == Finish::Error)
        continue;
      EXPECT_EQ(token.token, stream.expected.at(stream.received.size()));
      stream.received.push_back(token.token);
      EXPECT_EQ(token.finish != Finish::NotYet,
                stream.received.size() == stream.expected.size());
    }
    EXPECT_LE(engine.usage().cacheTokensInUse, model.limits().cacheTokens());
    return status;
  }

  bool isBusy() const {
    EngineUsage usage = engine.usage();
    return usage.requestsRunning + usage.requestsWaiting != 0;
  }

  /// Steps until every request has ended. Returns the last failure.
  Status finish() {
    Status failure;
    for (int steps = 0; isBusy() && steps < 20000; ++steps)
      if (Status status = step(); !status.ok())
        failure = status;
    for (const auto &[number, stream] : streams)
      EXPECT_TRUE(stream.isCancelled || stream.finish != Finish::NotYet);
    EXPECT_EQ(engine.usage().cacheTokensInUse, 0);
    return failure;
  }

  FakeModel model;
  Engine engine{model};
  std::map<int64_t, Stream> streams;
  std::vector<Token> tokens;
};

TEST(EngineTest, ComputesEachPositionOnceAndBatchesRequests) {
  Client client;
  for (int64_t first : {0, 10, 20})
    client.submit({countFrom(first, 5), 10});
  for (int step = 0; step < 10; ++step) {
    ASSERT_THAT(client.step(), IsOk());
    EXPECT_EQ(client.tokens.size(), 3U);
  }
  EXPECT_EQ(client.tokens[0].finish, Finish::Length);
  EXPECT_EQ(client.engine.usage().tokensComputed, 3 * (5 + 9));
  ASSERT_THAT(client.step(), IsOk());
  EXPECT_THAT(client.tokens, IsEmpty());
}

TEST(EngineTest, LongPromptDoesNotStallARequestThatDecodes) {
  Client client;
  int64_t decoding = client.submit({{1}, 20});
  ASSERT_THAT(client.step(), IsOk());
  int64_t late = client.submit({countFrom(0, 46), 2});
  // Each step has room for 15 of the 46.
  for (size_t step = 1; step <= 4; ++step) {
    ASSERT_THAT(client.step(), IsOk());
    EXPECT_EQ(client.streams[decoding].received.size(), 1 + step);
    EXPECT_EQ(client.streams[late].received.size(), step / 4);
  }
}

TEST(EngineTest, StopTokenIsTheLastToken) {
  Client client;
  Tokens all = client.model.expected({{7}, 10});
  int64_t number = client.submit({{7}, 10, {all[3]}});
  ASSERT_THAT(client.finish(), IsOk());
  EXPECT_EQ(client.streams[number].finish, Finish::StopToken);
  EXPECT_EQ(client.streams[number].received.back(), all[3]);
}

TEST(EngineTest, PrefixIsComputedOnceWithinAStepAndAfterItsRequest) {
  Client client;
  Tokens prompt = countFrom(0, 10);
  for (int64_t last : {20, 21}) {
    prompt.back() = last;
    client.submit({prompt, 1});
  }
  ASSERT_THAT(client.step(), IsOk());
  EXPECT_EQ(client.engine.usage().tokensComputed, 10 + 2);
  // All of this is cached, but its last page is needed for the logits.
  client.submit({countFrom(0, 8), 1});
  ASSERT_THAT(client.finish(), IsOk());
  EXPECT_EQ(client.engine.usage().tokensComputed, 10 + 2 + 4);
  EXPECT_EQ(client.engine.usage().tokensReused, 8 + 4);
}

TEST(EngineTest, NextTurnReusesWhatWasGenerated) {
  Client client;
  Tokens dialogue = countFrom(0, 3);
  Tokens answer = client.streams[client.submit({dialogue, 10})].expected;
  ASSERT_THAT(client.finish(), IsOk());
  dialogue.insert(dialogue.end(), answer.begin(), answer.end());
  client.submit({dialogue, 5});
  ASSERT_THAT(client.finish(), IsOk());
  EXPECT_EQ(client.engine.usage().tokensReused, 12);
}

TEST(EngineTest, EqualPageAfterOtherTokensIsNotShared) {
  Client client;
  client.submit({{1, 1, 1, 1, 2, 2, 2, 2, 9}, 3});
  client.submit({{3, 3, 3, 3, 2, 2, 2, 2, 9}, 3});
  client.submit({{2, 2, 2, 2, 9}, 3});
  ASSERT_THAT(client.finish(), IsOk());
  EXPECT_EQ(client.engine.usage().tokensReused, 0);
}

TEST(EngineTest, FullCacheMakesRequestsWaitAndEndInOrder) {
  Client client(withPages(8));
  for (int64_t first = 0; first < 6; ++first)
    client.submit({countFrom(first, 3), 29});
  ASSERT_THAT(client.step(), IsOk());
  EXPECT_GT(client.engine.usage().requestsRunning, 1);
  EXPECT_GT(client.engine.usage().requestsWaiting, 0);
  Tokens ended;
  while (client.isBusy()) {
    ASSERT_THAT(client.step(), IsOk());
    for (const Token &token : client.tokens)
      if (token.finish != Finish::NotYet)
        ended.push_back(token.request);
  }
  EXPECT_EQ(ended, countFrom(1, 6));
}

TEST(EngineTest, WindowLetsASequenceOutgrowTheCache) {
  Limits limits = withPages(3);
  limits.window = 9;
  Client client(limits);
  client.submit({countFrom(0, 45), 155});
  EXPECT_THAT(client.finish(), IsOk());
  EXPECT_EQ(client.engine.usage().tokensComputed, 199);
}

TEST(EngineTest, OldPrefixesDoNotMakeTheCacheGrow) {
  Limits limits = kLimits;
  limits.eagerPages = 10;
  Client client(limits);
  for (int64_t first = 0; first < 30; ++first) {
    client.submit({countFrom(first, 20), 5});
    ASSERT_THAT(client.finish(), IsOk());
  }
  EXPECT_EQ(client.model.highestPage, 10);
}

TEST(EngineTest, PaddingLeavesFewShapes) {
  Limits limits = withPages(400);
  limits.stepTokens = limits.stepRequests = 64;
  limits.padsBatches = true;
  Client client(limits);
  std::set<std::array<size_t, 3>> shapes;
  client.model.onRun = [&](const Batch &batch) {
    shapes.insert(
        {batch.tokens.size(), batch.pageTable.size(), batch.sampled.size()});
    return Status();
  };
  for (int64_t count = 1; count <= 40; ++count)
    client.submit({{count}, count});
  ASSERT_THAT(client.finish(), IsOk());
  // 48, 32, 16, 8, 4, 2 and 1 rows.
  EXPECT_EQ(shapes.size(), 7U);
}

TEST(EngineTest, RefusesOnlyWhatCouldNeverRun) {
  Client client(withPages(8));
  for (const auto &[request, cause] :
       std::vector<std::pair<Request, std::string>>{
           {{{}, 1}, "empty"},
           {{{1}, 0}, "at least 1"},
           {{{1, 50}, 1}, "token 50, at index 1 of the prompt"},
           {{{1}, 1, {-1}}, "token -1, at index 0 of the stop tokens"},
           {{{1}, 32}, "the cache, which holds 32"},
           {{{1}, INT64_MAX}, "the model, which takes 200"},
           {{{1}, 1, {}, {.temperature = NAN}}, "temperature"},
           {{{1}, 1, {}, {.topK = -1}}, "top-k"},
           {{{1}, 1, {}, {.topP = 1.5}}, "top-p"}})
    EXPECT_THAT(client.engine.submit(request),
                FailsWith(Code::InvalidArgument, cause));
  client.submit({{1}, 31});
  EXPECT_THAT(client.finish(), IsOk());
}

TEST(EngineTest, RequestsMayComeAndGoWhileTheModelRuns) {
  Client client;
  int64_t first = client.submit({countFrom(0, 9), 5});
  client.model.onRun = [&](const Batch &) {
    if (client.streams.size() == 1)
      std::thread([&] {
        client.cancel(first);
        client.submit({countFrom(0, 9), 5});
      }).join();
    return Status();
  };
  ASSERT_THAT(client.finish(), IsOk());
  EXPECT_THAT(client.streams[first].received, IsEmpty());
  EXPECT_EQ(client.engine.usage().tokensReused, 8);
}

TEST(EngineTest, AnyNumberOfLossesIsSurvivedWhileThereIsProgress) {
  Client client;
  client.submit({{1, 2}, 10, {}, {.temperature = 1, .seed = 5}});
  int runs = 0;
  client.model.onRun = [&](const Batch &) {
    return ++runs % Engine::kMaxFailures == 0 ? Status() : lostWorker();
  };
  EXPECT_THAT(client.finish(), IsOk());
  EXPECT_EQ(client.engine.usage().recoveries, 10 * (Engine::kMaxFailures - 1));
}

TEST(EngineTest, GivesUpWhenEveryTryLosesAWorker) {
  Client client;
  int64_t doomed = client.submit({{1}, 5});
  client.model.onRun = [](const Batch &) { return lostWorker(); };
  EXPECT_THAT(client.step(), FailsWith(Code::PeerLost, "gave up after 3"));
  EXPECT_EQ(client.streams[doomed].finish, Finish::Error);
  client.model.onRun = nullptr;
  client.submit({{1}, 5});
  EXPECT_THAT(client.finish(), IsOk());
}

TEST(EngineTest, RequestThatTheModelRefusesEndsAlone) {
  Client client;
  client.model.onRun = [](const Batch &batch) -> Status {
    if (std::ranges::count(batch.positions, 25) != 0)
      return Error(Code::InvalidArgument, "index 25 is out of range");
    return {};
  };
  for (int64_t length : {2, 3, 4, 20, 5, 6, 7, 8})
    client.submit({countFrom(length, length), 10});
  EXPECT_THAT(client.finish(), FailsWith(Code::InvalidArgument, "index 25"));
  for (const auto &[number, stream] : client.streams)
    EXPECT_EQ(stream.finish, number == 4 ? Finish::Error : Finish::Length);
  EXPECT_EQ(client.engine.usage().recoveries, 0);

  for (int64_t token = 0; token < 8; ++token)
    client.submit({{token}, 1});
  ASSERT_THAT(client.step(), IsOk());
  EXPECT_EQ(client.tokens.size(), 8U);
}

TEST(EngineTest, LogitsThatAreNotFiniteEndOnlyTheirRequest) {
  Client client;
  client.model.poison = 49;
  int64_t sound = client.submit({{1, 2}, 1});
  int64_t poisoned = client.submit({{1, 49}, 1});
  EXPECT_THAT(client.finish(), FailsWith(Code::InvalidArgument, "not finite"));
  EXPECT_EQ(client.streams[sound].finish, Finish::Length);
  EXPECT_EQ(client.streams[poisoned].finish, Finish::Error);
}

TEST(EngineTest, StepThatThrowsLeavesNothingUnwrittenInTheCache) {
  Client client;
  client.submit({countFrom(0, 12), 5});
  client.model.onRun = [](const Batch &) -> Status { throw std::bad_alloc(); };
  EXPECT_THROW(static_cast<void>(client.step()), std::bad_alloc);
  client.model.onRun = nullptr;
  EXPECT_THAT(client.finish(), IsOk());
}

/// Random limits, and random requests that arrive, share and are cancelled.
struct Scenario {
  int64_t draw(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % (most - least + 1));
  }

  Limits drawLimits() {
    Limits limits = {.vocabulary = 5,
                     .pageTokens = draw(1, 5),
                     .window = draw(0, 1) ? draw(1, 12) : Limits::kMaxTokens,
                     .contextTokens = draw(2, 40),
                     .cachePages = draw(2, 24),
                     .stepTokens = draw(1, 40),
                     .padsBatches = draw(0, 2) == 0,
                     .samplingThreads = draw(0, 20) == 0 ? 2 : 1};
    limits.eagerPages = draw(1, limits.cachePages);
    limits.stepRequests = std::min(limits.stepTokens, draw(1, 8));
    return limits;
  }

  void submit() {
    int64_t total = draw(2, client.model.limits().maxSequenceTokens());
    int64_t length = draw(1, total - 1);
    prompt.resize(std::min(length, draw(0, 2 * std::ssize(prompt))));
    while (std::ssize(prompt) < length)
      prompt.push_back(draw(0, 1));
    client.submit({prompt,
                   total - length,
                   Tokens(draw(0, 3) == 0 ? 1 : 0, 4),
                   {.temperature = draw(0, 1) ? 1.5 : 0, .seed = random()}});
  }

  void act() {
    if (int64_t choice = draw(0, 15); choice < 5)
      submit();
    else if (choice == 5 && !client.streams.empty())
      client.cancel(draw(1, std::ssize(client.streams)));
  }

  void run() {
    int losses = 1;
    int steps = 0;
    client.model.onRun = [&](const Batch &) {
      if (steps < 30)
        act();
      bool fails = draw(0, 30) == 0 && losses++ < Engine::kMaxFailures;
      return fails ? lostWorker() : Status();
    };
    for (; steps < 30; ++steps) {
      act();
      ASSERT_THAT(client.step(), IsOk());
    }
    ASSERT_THAT(client.finish(), IsOk());
    // No page has been lost, so the longest sequence still fits.
    client.submit({{3}, client.model.limits().maxSequenceTokens() - 1});
    ASSERT_THAT(client.finish(), IsOk());
  }

  std::mt19937_64 random;
  Client client{drawLimits()};
  Tokens prompt;
};

TEST(EngineTest, EachRequestGetsWhatItWouldAloneInRandomScenarios) {
  int64_t reused = 0;
  int64_t recoveries = 0;
  for (uint64_t seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(joinText("seed ", seed));
    Scenario scenario = {std::mt19937_64(seed)};
    scenario.run();
    reused += scenario.client.engine.usage().tokensReused;
    recoveries += scenario.client.engine.usage().recoveries;
  }
  EXPECT_GT(reused, 5000);
  EXPECT_GT(recoveries, 300);
}

} // namespace
} // namespace raddle::test
