// Reads a plan file by mapping it.

#ifndef RADDLE_RUNTIME_FORMAT_PLANFILE_H
#define RADDLE_RUNTIME_FORMAT_PLANFILE_H

#include "runtime/format/Mapping.h"
#include "runtime/format/Plan.pb.h"
#include "runtime/format/Recipe.h"

#include <memory>

namespace raddle::format {

struct RankWeights {
  /// Valid while the plan is open. Weights that share a blob share one.
  std::vector<Recipe> recipes;
  /// For each of `Manifest.weights`, an index into `recipes`.
  std::vector<size_t> indices;
};

/// One layout of a plan. A copy shares the file, and keeps it open.
class PlanFile {
public:
  /// Gives the main layout. Checks the manifest and the code of every layout
  /// against their checksums, and validates them. Reads no weights. Every error
  /// names the file.
  static Result<PlanFile> open(const std::string &path);
  /// The same for a file that is already open; errors call it `path`.
  static Result<PlanFile> open(FileDescriptor file, const std::string &path);

  const std::string &path() const { return opened->path; }
  const FileDescriptor &descriptor() const { return opened->file; }
  const Manifest &manifest() const { return *contents; }

  /// Those of all the file's layouts, whichever this is: the main one's, and
  /// then ever fewer.
  std::vector<int> deviceCounts() const;
  /// The file's layout for one of `deviceCounts`. Its manifest is whole, blobs
  /// included.
  Result<PlanFile> layout(int devices) const;

  /// Aligned to 64 bytes, and valid while the plan is open.
  std::span<const std::byte> blob(uint32_t index) const;
  /// Whether it matches its checksum.
  bool isIntact(uint32_t blobIndex) const;

  /// How to make each of the weights of `rank`. A weightless plan needs
  /// `weightsPath`, and any other refuses it. Reads no weights.
  Result<RankWeights> weights(int rank, const std::string &weightsPath) const;

  /// The first value of each of `Training.tensors`, whole. `weightsPath` is as
  /// for `weights`. Streaming one leaves none of the plan's pages resident.
  Result<std::vector<Recipe>> firstValues(const std::string &weightsPath) const;

  /// Checks every weight of every layout against its checksum.
  Status verifyWeights() const;

private:
  struct OpenFile {
    std::string path;
    FileDescriptor file;
    Mapping mapping;
    Manifest main;
  };

  explicit PlanFile(const std::shared_ptr<const OpenFile> &opened)
      : opened(opened), contents(opened, &opened->main) {}
  Status readManifest(Manifest &main) const;
  std::vector<const Manifest *> storedLayouts() const;
  Result<std::vector<Recipe>> sources(const std::string &weightsPath) const;
  Error damaged(const std::string &symptom) const;

  std::shared_ptr<const OpenFile> opened;
  std::shared_ptr<const Manifest> contents;
};

} // namespace raddle::format

#endif // RADDLE_RUNTIME_FORMAT_PLANFILE_H
