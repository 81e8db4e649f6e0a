// Reads and writes safetensors files.

#ifndef RADDLE_RUNTIME_FORMAT_SAFETENSORS_H
#define RADDLE_RUNTIME_FORMAT_SAFETENSORS_H

#include "runtime/format/Mapping.h"
#include "runtime/format/OutputFile.h"
#include "runtime/format/Tensor.h"

namespace raddle::format {

/// A mapped safetensors file.
class SafetensorsFile {
public:
  /// Every error names the file.
  static Result<SafetensorsFile> open(const std::string &path);
  static Result<SafetensorsFile> open(Mapping contents,
                                      const std::string &name);

  /// Sorted by name, and valid while the file is open. The bytes may be
  /// unaligned. A tensor of a type that Raddle lacks is an error of `open`.
  std::vector<TensorView> tensors() const;

  /// Where one of `tensors()` starts in the file.
  uint64_t offsetBytesOf(const TensorView &tensor) const {
    return tensor.bytes.data() - mapping.data();
  }

private:
  struct Entry {
    std::string name;
    ElementType type;
    Shape shape;
    std::span<const std::byte> bytes;
  };

  SafetensorsFile() = default;
  Status readHeader();

  Mapping mapping;
  std::vector<Entry> entries;
};

/// Where tensors go in a safetensors file, each aligned to its element size.
struct SafetensorsLayout {
  /// All that comes before the first tensor.
  std::string header;
  /// The indices of the tensors, in the order in which their bytes follow.
  std::vector<size_t> order;
};

/// Ignores the tensors' bytes. `framework` is the "format" of the metadata.
Result<SafetensorsLayout> layOutSafetensors(std::span<const TensorView> tensors,
                                            std::string_view framework = {});

/// Writes `tensors` to `file`, each aligned to its element size, and commits
/// it.
Status writeSafetensors(OutputFile file, std::span<const TensorView> tensors);

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_SAFETENSORS_H
