// Follows the votes to their sum, and looks at what comes after it.

#include "runtime/exec/LateCommit.h"

#include "runtime/exec/StepRunner.h"

#include <algorithm>
#include <set>

namespace raddle::runtime {

using namespace format;

/// Those before the commit, or those of the call that ends them.
static StepRange lastStepsOf(const Program &program) {
  StepRange steps = rangeOf(program.steps());
  steps = {steps.begin(), std::ranges::find_if(steps, &Step::has_hook)};
  if (steps.empty() || !steps.back()->has_call())
    return steps;
  const Call &call = steps.back()->call();
  const Routine &routine = program.routines(static_cast<int>(call.routine()));
  return rangeOf(call.resumes() ? routine.resumed_steps() : routine.steps());
}

/// The steps from the first bucket of collectives that carries the votes.
static StepRange skipToSum(const Manifest &manifest, StepRange steps) {
  std::set<std::pair<Buffer::Space, uint32_t>> carriers;
  for (int index = 0; index < manifest.inputs_size(); ++index)
    if (manifest.inputs(index).setting() == Port::VOTES)
      carriers.emplace(Buffer::INPUT, index);
  auto carries = [&](const Buffer &buffer) {
    return carriers.contains({buffer.space(), buffer.index()});
  };
  for (size_t index = 0; index < steps.size(); ++index) {
    if (std::ranges::none_of(steps[index]->reads(), carries))
      continue;
    if (steps[index]->has_collective()) {
      while (index != 0 && steps[index - 1]->collective().joins_next())
        --index;
      return steps.subspan(index);
    }
    for (const Buffer &buffer : steps[index]->writes())
      carriers.emplace(buffer.space(), buffer.index());
  }
  return {};
}

std::optional<LateCommit> findLateCommit(const Manifest &manifest,
                                         const Program &program) {
  StepRange tail = skipToSum(manifest, lastStepsOf(program));
  if (tail.empty())
    return std::nullopt;
  LateCommit late;
  for (const Step *step : tail) {
    if (step->has_repeat() || step->has_call())
      return std::nullopt;
    for (const Buffer &buffer : step->writes()) {
      if (buffer.space() != Buffer::VARIABLE)
        continue;
      const Variable &variable =
          program.variables(static_cast<int>(buffer.index()));
      if (variable.kind() != Variable::TEMPORARY || variable.type() != F64 ||
          !variable.shape().empty() ||
          late.normVariable.value_or(buffer.index()) != buffer.index())
        return std::nullopt;
      late.normVariable = buffer.index();
    }
  }
  return late;
}

} // namespace raddle::runtime
