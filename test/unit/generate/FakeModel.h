// A decoder of hashes, whose logits change if any entry of its cache is wrong.

#ifndef RADDLE_TEST_UNIT_GENERATE_FAKEMODEL_H
#define RADDLE_TEST_UNIT_GENERATE_FAKEMODEL_H

#include "runtime/generate/Model.h"
#include "runtime/generate/Request.h"

#include <array>
#include <functional>

namespace raddle::test {

using Tokens = std::vector<int64_t>;

/// It has two layers, so an entry depends on the tokens before it, as a key
/// does. A batch that breaks the limits or Plan.proto's rules throws.
class FakeModel final : public runtime::Model {
public:
  explicit FakeModel(const runtime::Limits &limits);

  const runtime::Limits &limits() const override { return sizes; }
  Result<std::span<const float>> run(const runtime::Batch &batch) override;

  /// What `request` generates, found with no engine and no cache.
  Tokens expected(const runtime::Request &request) const;

  /// Called as each run starts. An error fails the run and spoils the cache.
  std::function<Status(const runtime::Batch &)> onRun;
  /// The logits that follow this token are NaN.
  int64_t poison = -1;
  int64_t highestPage = 0;

private:
  /// Hashes what `entryAt` gives for each position that `position` sees.
  uint64_t attend(int64_t position,
                  const std::function<uint64_t(int64_t)> &entryAt) const;
  void appendLogits(uint64_t state, std::vector<float> &rows) const;
  size_t slotOf(const runtime::Batch &batch, size_t token, int64_t position);
  void checkShapes(const runtime::Batch &batch) const;

  runtime::Limits sizes;
  std::array<std::vector<uint64_t>, 2> layers;
  std::vector<float> logits;
};

} // namespace raddle::test

#endif // RADDLE_TEST_UNIT_GENERATE_FAKEMODEL_H
