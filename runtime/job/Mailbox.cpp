// Lays out a run in a file that exists only in memory.

#include "runtime/job/Mailbox.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace raddle::runtime {

using format::Mapping;

static uint64_t inputsOffsetBytes(const Binding &binding) {
  return format::alignUp(binding.symbols().size_bytes(), kBufferAlignmentBytes);
}

static uint64_t outputsOffsetBytes(const Binding &binding) {
  return inputsOffsetBytes(binding) + binding.inputs().sizeBytes;
}

Result<Mailbox> Mailbox::create() {
  format::FileDescriptor file(memfd_create("raddle-mailbox", MFD_CLOEXEC));
  if (!file)
    return Error::fromErrno("cannot create shared memory");
  return Mailbox(std::move(file));
}

Status Mailbox::remap() {
  RADDLE_ASSIGN(uint64_t sizeBytes, file.sizeBytes());
  if (sizeBytes != mapping.sizeBytes()) {
    RADDLE_ASSIGN(mapping, Mapping::ofFile(file, Mapping::Access::ReadWrite));
  }
  return {};
}

Status Mailbox::post(const Binding &binding,
                     std::span<const std::byte *const> inputs) {
  uint64_t sizeBytes =
      outputsOffsetBytes(binding) + binding.outputs().sizeBytes;
  if (sizeBytes > mapping.sizeBytes()) {
    RADDLE_TRY(format::checkFitsInMemory(sizeBytes));
    if (ftruncate(file.get(), static_cast<off_t>(sizeBytes)) != 0)
      return Error::fromErrno("cannot share ", sizeBytes,
                              " bytes with the workers");
    RADDLE_TRY(remap());
  }
  std::ranges::copy(std::as_bytes(binding.symbols()), mapping.data());
  for (size_t index = 0; index < inputs.size(); ++index) {
    const PortBlock::Entry &entry = binding.inputs().entries[index];
    std::copy_n(inputs[index], entry.sizeBytes,
                mapping.data() + inputsOffsetBytes(binding) +
                    entry.offsetBytes);
  }
  return {};
}

Status Mailbox::collect(Binding &binding, std::span<const std::byte *> inputs) {
  RADDLE_TRY(remap());
  RADDLE_TRY(
      binding.bindSymbols({reinterpret_cast<const int64_t *>(mapping.data()),
                           binding.symbols().size()}));
  for (size_t index = 0; index < inputs.size(); ++index)
    inputs[index] = mapping.data() + inputsOffsetBytes(binding) +
                    binding.inputs().entries[index].offsetBytes;
  return {};
}

std::byte *Mailbox::outputBlock(const Binding &binding) const {
  return mapping.data() + outputsOffsetBytes(binding);
}

} // namespace raddle::runtime
