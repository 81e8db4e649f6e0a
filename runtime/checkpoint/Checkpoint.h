// Reads one checkpoint, in any layout.

#ifndef RADDLE_RUNTIME_CHECKPOINT_CHECKPOINT_H
#define RADDLE_RUNTIME_CHECKPOINT_CHECKPOINT_H

#include "runtime/checkpoint/Manifest.h"
#include "runtime/checkpoint/Tiling.h"

#include <map>

namespace raddle::checkpoint {

/// Errors have the code `Corrupt` if, and only if, the checkpoint is damaged.
class Checkpoint {
public:
  enum class Check {
    /// The manifest, each shard's size and header, and that the pieces cover
    /// each tensor exactly once. For a rank whose supervisor did the rest.
    Structure,
    /// Also every byte, against its checksum.
    Contents,
  };

  /// `path` is the checkpoint's own folder.
  static Result<Checkpoint> open(const std::string &path, Check check);

  const std::string &path() const { return folder; }
  const Manifest &manifest() const { return contents; }
  const Progress &progress() const { return contents.progress; }

  /// Fails, naming what differs, unless `training` has the same optimizer and
  /// tensors of the same names and shapes. Their order and types, and which of
  /// them train, may differ.
  Status checkFits(const format::Training &training) const;

  /// How to make `box` of `tensor`, which is found by name, or of one of its
  /// moments, with elements of `type`. Reads no elements, but from a URI it
  /// fetches the shards that hold them. Gives nothing for a moment that the
  /// saving job did not keep, as when the tensor was frozen: such a moment
  /// starts as zeros.
  Result<std::optional<format::Recipe>> read(const format::StateTensor &tensor,
                                             Kind kind, const Box &box,
                                             format::ElementType type) const;

  /// Writes the weights to a safetensors file: whole, in the model's types, and
  /// under each of their names.
  Status exportWeights(const std::string &path) const;

private:
  /// A tensor's index, and which of its kinds.
  using PieceKey = std::pair<int, Kind>;

  Checkpoint() = default;
  Status fetch(PieceKey key, const Box &box) const;
  Result<std::optional<format::Recipe>>
  describe(const format::StateTensor &tensor, Kind kind, const Box &box,
           format::ElementType type) const;
  Status readManifest();
  Status readShard(const Shard &shard, Check check);
  Status checkCoverage() const;

  std::string folder;
  Manifest contents;
  /// Every name of every tensor, with its index in the manifest.
  std::map<std::string, int> indices;
  mutable std::map<PieceKey, std::vector<Tile>> pieces;
  /// Under a URI: the shard and the entry of each of those.
  std::map<PieceKey, std::vector<std::pair<std::string, std::string>>>
      remotePieces;
  /// By shard, and then by entry.
  mutable std::map<std::string, std::map<std::string, format::Recipe>> fetched;
};

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_CHECKPOINT_H
