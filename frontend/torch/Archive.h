// The zip file that holds an exported program and its weights.

#ifndef RADDLE_FRONTEND_TORCH_ARCHIVE_H
#define RADDLE_FRONTEND_TORCH_ARCHIVE_H

#include "dialects/graph/Types.h"

#include <cstdio>
#include <memory>
#include <string>

struct zip;

namespace raddle::frontend::pt2 {

/// The remedy for a file that holds no graph.
constexpr StringLiteral kHowToExport =
    "export the model with torch.export.save(torch.export.export(model, "
    "example_inputs), \"model.pt2\"), or with torch.onnx.export";

/// Entries are named from the archive's one top folder. Every method throws
/// `graph::BuildError` if the file is not as it should be.
class Archive {
public:
  /// Opens `path`, and explains any zip file that is not an exported program.
  explicit Archive(StringRef path);

  StringRef getPath() const { return path; }
  /// The entries whose names begin with `prefix`.
  SmallVector<std::string> list(StringRef prefix) const;
  std::string read(StringRef entry) const;

  struct Extent {
    int64_t offsetBytes;
    int64_t sizeBytes;
  };
  /// Where the bytes of an uncompressed entry lie in the file.
  Extent locate(StringRef entry) const;

private:
  void findRoot();

  std::string path;
  std::string root;
  std::FILE *file = nullptr; // Owned by `handle`.
  std::unique_ptr<zip, void (*)(zip *)> handle;
};

} // namespace raddle::frontend::pt2

#endif // RADDLE_FRONTEND_TORCH_ARCHIVE_H
