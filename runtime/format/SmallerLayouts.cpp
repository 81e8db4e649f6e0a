// Checks that a job can change from a plan's main layout to a smaller one.

#include "runtime/format/SmallerLayouts.h"

#include "runtime/format/Sizes.h"

#include <algorithm>

namespace raddle::format {

Manifest makeWhole(const Manifest &layout, const Manifest &main) {
  Manifest whole = layout;
  *whole.mutable_blobs() = main.blobs();
  if (main.has_attachments())
    *whole.mutable_attachments() = main.attachments();
  return whole;
}

/// In order, because a random key's value follows from its place among them.
static std::vector<std::string> describeBatchAndKeys(const Manifest &manifest) {
  std::vector<std::string> ports;
  for (const Port &port : manifest.inputs()) {
    if (port.setting() != Port::DATA && port.setting() != Port::RANDOM_KEY)
      continue;
    ports.push_back(joinText(port.name(), ':', port.type()));
    for (uint32_t size : port.shape()) {
      std::optional<int64_t> extent = constantOf(manifest, size);
      ports.back() += extent ? joinText(' ', *extent) : " ?";
    }
  }
  return ports;
}

static bool isSameTensor(const StateTensor &lhs, const StateTensor &rhs) {
  return std::ranges::equal(lhs.names(), rhs.names()) &&
         std::ranges::equal(lhs.shape(), rhs.shape()) &&
         lhs.type() == rhs.type() && lhs.trains() == rhs.trains();
}

/// Null if `whole`, which is valid, can stand in for `main`.
static const char *findDifference(const Manifest &whole, const Manifest &main) {
  const Training &ours = whole.training();
  const Training &theirs = main.training();
  if (!whole.has_training() || ours.optimizer() != theirs.optimizer())
    return "optimizer";
  if (!std::ranges::equal(ours.tensors(), theirs.tensors(), isSameTensor))
    return "state tensors";
  if (describeBatchAndKeys(whole) != describeBatchAndKeys(main))
    return "inputs";
  if (whole.sources().empty() != main.sources().empty())
    return "need for --weights";
  return whole.code_case() == main.code_case() ? nullptr : "target";
}

static Status validateLayout(const Manifest &layout, const Manifest &main,
                             int devicesBefore, uint64_t blobsEndBytes) {
  if (!layout.smaller_layouts().empty() || !layout.blobs().empty())
    return Error(Code::Corrupt, "it lists layouts or blobs of its own");
  Manifest whole = makeWhole(layout, main);
  RADDLE_TRY(validate(whole, blobsEndBytes));
  if (deviceCount(whole) >= devicesBefore)
    return Error(Code::Corrupt, "it has ", deviceCount(whole),
                 " devices, and the layout before it ", devicesBefore);
  if (const char *difference = findDifference(whole, main))
    return Error(Code::Corrupt, "it differs from the main layout in its ",
                 difference);
  return {};
}

Status validateSmallerLayouts(const Manifest &main, uint64_t blobsEndBytes) {
  if (!main.smaller_layouts().empty() && !main.has_training())
    return Error(Code::Corrupt, "only a plan that trains has smaller layouts");
  int devices = deviceCount(main);
  for (int index = 0; index < main.smaller_layouts_size(); ++index) {
    const Manifest &layout = main.smaller_layouts(index);
    if (Status valid = validateLayout(layout, main, devices, blobsEndBytes);
        !valid.ok())
      return valid.error().within("smaller layout ", index);
    devices = deviceCount(layout);
  }
  return {};
}

} // namespace raddle::format
