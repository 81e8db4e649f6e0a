// The memory through which a session and its workers pass a run's tensors.

#ifndef RADDLE_RUNTIME_JOB_MAILBOX_H
#define RADDLE_RUNTIME_JOB_MAILBOX_H

#include "runtime/exec/Binding.h"
#include "runtime/format/Mapping.h"

namespace raddle::runtime {

/// Holds the symbols, the block of inputs and the block of outputs. It has no
/// name in any file system, so it goes with the last process that has it open.
class Mailbox {
public:
  static Result<Mailbox> create();
  explicit Mailbox(format::FileDescriptor file) : file(std::move(file)) {}

  const format::FileDescriptor &descriptor() const { return file; }

  /// For the session: makes room for a run, and stores its symbols and inputs.
  Status post(const Binding &binding, std::span<const std::byte *const> inputs);
  /// For a worker: binds the posted symbols, and finds the inputs.
  Status collect(Binding &binding, std::span<const std::byte *> inputs);

  std::byte *outputBlock(const Binding &binding) const;

private:
  /// Follows the file, if it has grown.
  Status remap();

  format::FileDescriptor file;
  format::Mapping mapping;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_MAILBOX_H
