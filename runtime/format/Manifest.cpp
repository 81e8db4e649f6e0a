// Answers questions about a manifest's code, ranks and programs.

#include "runtime/format/Manifest.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace raddle::format {

std::vector<const CudaCode *> cudaCodesOf(const Manifest &manifest) {
  if (!manifest.has_cuda_code())
    return {};
  std::vector<const CudaCode *> codes = {&manifest.cuda_code()};
  for (const CudaCode &other : manifest.cuda_code().others())
    codes.push_back(&other);
  return codes;
}

std::vector<uint32_t> codeBlobsOf(const Manifest &manifest) {
  if (manifest.has_cpu_code())
    return {manifest.cpu_code().blob()};
  // Without kernels, there may be no blob for the indices to name.
  if (manifest.kernels().empty())
    return {};
  std::vector<uint32_t> blobs;
  for (const CudaCode *code : cudaCodesOf(manifest))
    if (code->has_emulated())
      blobs.push_back(code->emulated().blob());
    else
      blobs.insert(blobs.end(), {code->ptx(), code->cubin()});
  return blobs;
}

std::vector<uint32_t> executableBlobsOf(const Manifest &manifest) {
  std::vector<uint32_t> blobs = codeBlobsOf(manifest);
  for (const Plugin &plugin : manifest.plugins())
    blobs.push_back(plugin.blob());
  return blobs;
}

std::optional<int> computeCapabilityOf(const CudaCode &code) {
  std::string_view chip = code.chip();
  if (!chip.starts_with("sm_"))
    return std::nullopt;
  int number = 0;
  const char *end = chip.data() + chip.size();
  auto parsed = std::from_chars(chip.data() + 3, end, number);
  return parsed.ptr == end && number > 0 ? std::optional(number) : std::nullopt;
}

int deviceCount(const Manifest &manifest) {
  int devices = 1;
  for (const MeshAxis &axis : manifest.mesh())
    devices *= static_cast<int>(axis.extent());
  return devices;
}

bool needsHost(const Manifest &manifest) {
  return !manifest.operators().empty() ||
         std::ranges::any_of(manifest.symbols(), &Symbol::has_is_bound) ||
         std::ranges::any_of(manifest.programs(), &Program::blocks_size);
}

static void addWeightsOf(const List<Step> &steps, std::set<uint32_t> &weights) {
  auto add = [&](const List<Buffer> &buffers) {
    for (const Buffer &buffer : buffers)
      if (buffer.space() == Buffer::WEIGHT)
        weights.insert(buffer.index());
  };
  for (const Step &step : steps) {
    add(step.reads());
    for (const Repeat::Iteration &iteration : step.repeat().iterations())
      add(iteration.buffers());
    addWeightsOf(step.repeat().body(), weights);
  }
}

std::vector<uint32_t> weightsUsedBy(const Program &program) {
  std::set<uint32_t> weights;
  addWeightsOf(program.steps(), weights);
  addWeightsOf(program.evaluation(), weights);
  for (const Routine &routine : program.routines()) {
    addWeightsOf(routine.steps(), weights);
    addWeightsOf(routine.resumed_steps(), weights);
  }
  for (const Block &block : program.blocks())
    addWeightsOf(block.steps(), weights);
  return {weights.begin(), weights.end()};
}

} // namespace raddle::format
