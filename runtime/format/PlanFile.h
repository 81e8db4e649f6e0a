// Reads a plan file by mapping it.

#ifndef RADDLE_RUNTIME_FORMAT_PLANFILE_H
#define RADDLE_RUNTIME_FORMAT_PLANFILE_H

#include "runtime/format/Mapping.h"
#include "runtime/format/Plan.pb.h"
#include "runtime/format/Recipe.h"

namespace raddle::format {

struct RankWeights {
  /// Valid while the plan is open. Weights that share a blob share one.
  std::vector<Recipe> recipes;
  /// For each of `Manifest.weights`, an index into `recipes`.
  std::vector<size_t> indices;
};

class PlanFile {
public:
  /// Checks the manifest and the code against their checksums, and validates
  /// the manifest. Reads no weights. Every error names the file.
  static Result<PlanFile> open(const std::string &path);
  /// The same for a file that is already open; errors call it `path`.
  static Result<PlanFile> open(FileDescriptor file, const std::string &path);

  const std::string &path() const { return shownPath; }
  const FileDescriptor &descriptor() const { return file; }
  const Manifest &manifest() const { return contents; }

  /// Aligned to 64 bytes, and valid while the plan is open.
  std::span<const std::byte> blob(uint32_t index) const;

  /// How to make each of the weights of `rank`. A weightless plan needs
  /// `weightsPath`, and any other refuses it. Reads no weights.
  Result<RankWeights> weights(int rank, const std::string &weightsPath) const;

  /// The first value of each of `Training.tensors`, whole. `weightsPath` is as
  /// for `weights`. Streaming one leaves none of the plan's pages resident.
  Result<std::vector<Recipe>> firstValues(const std::string &weightsPath) const;

  /// Checks every weight against its checksum.
  Status verifyWeights() const;

private:
  PlanFile() = default;
  Status readManifest();
  Result<std::vector<Recipe>> sources(const std::string &weightsPath) const;
  bool isIntact(uint32_t blobIndex) const;
  Error damaged(const std::string &symptom) const;

  std::string shownPath;
  FileDescriptor file;
  Mapping mapping;
  Manifest contents;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_PLANFILE_H
