// Tests how the options of training are read and checked, and its schedules.

#include "runtime/job/TrainingProtocol.h"
#include "test/unit/runtime/Fixture.h"

namespace raddle::test {
namespace {
using namespace runtime;
using format::Training;
using Given = std::map<std::string, std::string>;

Result<TrainOptions> parse(Given given,
                           Training::Optimizer optimizer = Training::SGD) {
  given.insert({{"data", "rows"}, {"steps", "6"}});
  TrainOptions options;
  for (const auto &[name, value] : given)
    RADDLE_TRY(options.set(name, value));
  RADDLE_TRY(options.check(optimizer));
  return options;
}

TEST(TrainOptionsTest, BadValuesAreQuoted) {
  for (auto [name, value] : {std::pair("lr", "nan"),
                             {"lr", "inf"},
                             {"lr", "-1"},
                             {"lr", "1x"},
                             {"steps", "1.5"},
                             {"steps", "99999999999999999999"},
                             {"seed", "-1"},
                             {"beta1", "1"},
                             {"clip-norm", "0"},
                             {"decay", "steep"},
                             {"log", ""}})
    EXPECT_THAT(parse({{name, value}}),
                isRefusedFor(joinText("--", name, " is '", value, "'")));
  EXPECT_THAT(parse({{"speed", "1"}}), isRefusedFor("'speed'"));
}

TEST(TrainOptionsTest, OptionsThatWouldBeIgnoredAreRefused) {
  EXPECT_THAT(TrainOptions().check(Training::SGD),
              isRefusedFor("--data is required"));
  EXPECT_THAT(parse({{"beta1", "0.5"}}), isRefusedFor("--beta1 is for adamw"));
  EXPECT_THAT(parse({{"momentum", "0.5"}}, Training::ADAMW),
              isRefusedFor("--momentum is for sgd"));
  EXPECT_THAT(parse({{"keep", "1"}}), isRefusedFor("needs --checkpoint"));
  EXPECT_THAT(parse({{"nesterov", "true"}}),
              isRefusedFor("needs a --momentum"));
}

TEST(TrainOptionsTest, WarmUpRisesFromZeroAndDecayStaysAtItsEnd) {
  auto ratesOf = [](Given given) {
    given.insert({{"lr", "8"}, {"warmup-steps", "2"}});
    Schedule schedule = take(parse(given)).schedule();
    std::vector<double> rates;
    for (int step = 1; step <= 8; ++step)
      rates.push_back(std::round(schedule.rateAt(step) * 100) / 100);
    return rates;
  };
  EXPECT_THAT(ratesOf({}), ElementsAre(0, 4, 8, 8, 8, 8, 8, 8));
  EXPECT_THAT(ratesOf({{"decay", "linear"}}),
              ElementsAre(0, 4, 8, 6, 4, 2, 0, 0));
  EXPECT_THAT(ratesOf({{"decay", "cosine"}}),
              ElementsAre(0, 4, 8, 6.83, 4, 1.17, 0, 0));
  EXPECT_THAT(
      ratesOf({{"decay", "cosine"}, {"decay-steps", "5"}, {"min-lr", "4"}}),
      ElementsAre(0, 4, 8, 7, 5, 4, 4, 4));
}

TEST(TrainOptionsTest, AssignmentReachesAWorkerUnchanged) {
  Assignment sent = {take(parse({{"data", "a b\n\xff"}, {"lr", "0.1"}})),
                     {.step = 3, .seed = UINT64_MAX}};
  auto [placement, received] =
      take(Assignment::decode(sent.encode({.rank = 5})));
  EXPECT_EQ(received.options.given, sent.options.given);
  EXPECT_EQ(received.options.learningRate, 0.1);
  EXPECT_EQ(received.start, sent.start);
  EXPECT_EQ(placement.rank, 5);
}

} // namespace
} // namespace raddle::test
