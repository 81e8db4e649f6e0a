// A plan that generates, as the engine's model.

#ifndef RADDLE_RUNTIME_GENERATE_PLANMODEL_H
#define RADDLE_RUNTIME_GENERATE_PLANMODEL_H

#include "runtime/generate/Model.h"
#include "runtime/job/Session.h"

namespace raddle::runtime {

/// A field that is 0 takes its default.
struct GenerationOptions {
  int64_t cacheTokens = 0;
  int64_t stepTokens = 0;
  int64_t stepRequests = 0;
  /// If all the requests are known, they size the default cache: how many there
  /// are, and the most tokens in one.
  int64_t knownRequests = 0;
  int64_t longestRequestTokens = 0;
};

class PlanModel final : public Model {
public:
  static Result<std::unique_ptr<PlanModel>>
  open(const std::string &planPath, const SessionOptions &sessionOptions = {},
       const GenerationOptions &options = {});

  const Limits &limits() const override { return chosenLimits; }
  Result<std::span<const float>> run(const Batch &batch) override;

  Session &session() const { return *loaded; }
  const format::Manifest &manifest() const { return loaded->manifest(); }
  /// Those that came with the model, and that it can generate.
  std::vector<int64_t> stopTokens() const;
  /// Checks the bytes, which last as long as the model.
  Result<std::span<const std::byte>>
  read(const format::Attachments::File &file) const;

private:
  PlanModel(std::unique_ptr<Session> session, const Limits &limits)
      : loaded(std::move(session)), chosenLimits(limits) {}

  std::unique_ptr<Session> loaded;
  Limits chosenLimits;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_GENERATE_PLANMODEL_H
