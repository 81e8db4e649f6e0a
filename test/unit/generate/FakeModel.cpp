// Computes the same hashes twice: through pages, and from a list of tokens.

#include "test/unit/generate/FakeModel.h"

#include "runtime/data/Random.h"
#include "runtime/generate/Sampler.h"

#include <cmath>
#include <set>
#include <stdexcept>

namespace raddle::test {

using namespace runtime;

static void require(bool holds, const char *rule) {
  if (!holds)
    throw std::logic_error(joinText("a batch breaks the rule that ", rule));
}

static uint64_t embed(int64_t token, int64_t position) {
  return randomBits(
      {static_cast<uint64_t>(token), static_cast<uint64_t>(position)});
}

FakeModel::FakeModel(const Limits &limits) : sizes(limits) {
  for (std::vector<uint64_t> &layer : layers)
    layer.resize((sizes.scratchPages() + sizes.cachePages) * sizes.pageTokens);
}

uint64_t
FakeModel::attend(int64_t position,
                  const std::function<uint64_t(int64_t)> &entryAt) const {
  uint64_t state = 0;
  for (int64_t seen = std::max<int64_t>(position + 1 - sizes.window, 0);
       seen <= position; ++seen)
    state = state * 31 + entryAt(seen);
  return state;
}

void FakeModel::appendLogits(uint64_t state, std::vector<float> &rows) const {
  for (int64_t token = 0; token < sizes.vocabulary; ++token)
    rows.push_back(
        static_cast<float>(randomBits({state, static_cast<uint64_t>(token)}) %
                           4096) /
        1024);
}

size_t FakeModel::slotOf(const Batch &batch, size_t token, int64_t position) {
  int64_t column = position / sizes.pageTokens;
  require(column < batch.tableWidth, "the table has each position");
  int64_t page =
      batch.pageTable.at(batch.sequences[token] * batch.tableWidth + column);
  highestPage = std::max(highestPage, page);
  return page * sizes.pageTokens + position % sizes.pageTokens;
}

void FakeModel::checkShapes(const Batch &batch) const {
  size_t count = batch.tokens.size();
  require(count != 0 && std::ssize(batch.tokens) <= sizes.stepTokens,
          "a step has from 1 token to its limit");
  require(batch.positions.size() == count && batch.sequences.size() == count &&
              !batch.sampled.empty(),
          "its fields agree in size");
  require(sizes.padsBatches || batch.sequences.back() < sizes.stepRequests,
          "a step has a limit on requests");
  for (size_t token = 0; token < count; ++token) {
    require(batch.positions[token] < sizes.contextTokens,
            "the model has a limit on positions");
    require(token == 0 ||
                batch.sequences[token] == batch.sequences[token - 1] + 1 ||
                (batch.sequences[token] == batch.sequences[token - 1] &&
                 batch.positions[token] == batch.positions[token - 1] + 1),
            "a sequence's tokens are together and in order");
  }
}

Result<std::span<const float>> FakeModel::run(const Batch &batch) {
  checkShapes(batch);
  if (Status status = onRun ? onRun(batch) : Status(); !status.ok()) {
    for (std::vector<uint64_t> &layer : layers)
      std::ranges::fill(layer, 0);
    return status.error();
  }
  auto read = [&](int layer, size_t token) {
    return attend(batch.positions.at(token), [&](int64_t seen) {
      return layers[layer].at(slotOf(batch, token, seen));
    });
  };
  std::set<size_t> written;
  for (size_t token = 0; token < batch.tokens.size(); ++token) {
    size_t slot = slotOf(batch, token, batch.positions[token]);
    require(written.insert(slot).second, "no two tokens write one slot");
    layers[0].at(slot) = embed(batch.tokens[token], batch.positions[token]);
  }
  for (size_t token = 0; token < batch.tokens.size(); ++token)
    layers[1].at(slotOf(batch, token, batch.positions[token])) = read(0, token);
  logits.clear();
  for (int64_t token : batch.sampled) {
    appendLogits(read(1, token), logits);
    if (batch.tokens[token] == poison)
      logits.back() = NAN;
  }
  return std::span<const float>(logits);
}

Tokens FakeModel::expected(const Request &request) const {
  Sampler sampler(sizes.vocabulary);
  Tokens tokens = request.prompt;
  Tokens generated;
  std::vector<uint64_t> entries;
  while (std::ssize(generated) < request.maxNewTokens) {
    while (entries.size() < tokens.size())
      entries.push_back(attend(std::ssize(entries), [&](int64_t seen) {
        return embed(tokens[seen], seen);
      }));
    std::vector<float> row;
    appendLogits(attend(std::ssize(tokens) - 1,
                        [&](int64_t seen) { return entries[seen]; }),
                 row);
    int64_t token =
        sampler.choose(row, request.sampling, std::ssize(tokens)).value().token;
    tokens.push_back(token);
    generated.push_back(token);
    if (std::ranges::count(request.stopTokens, token) != 0)
      break;
  }
  return generated;
}

} // namespace raddle::test
