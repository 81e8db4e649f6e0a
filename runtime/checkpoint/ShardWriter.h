// A rank's side of checkpoints: it writes its pieces in the background.

#ifndef RADDLE_RUNTIME_CHECKPOINT_SHARDWRITER_H
#define RADDLE_RUNTIME_CHECKPOINT_SHARDWRITER_H

#include "runtime/checkpoint/Manifest.h"
#include "runtime/checkpoint/Piece.h"
#include "runtime/format/Mapping.h"

#include <functional>
#include <memory>
#include <thread>

namespace raddle::checkpoint {

/// Has no buffer and no thread until `prepare` or `save`. Its destructor waits
/// for a save under way. For one thread at a time.
class ShardWriter {
public:
  /// Fills `target`, which is host memory, with the dense elements of
  /// `pieces[index]`. Not called for empty pieces. From host memory, use
  /// `streamingCopy`.
  using CopyPiece =
      std::function<Status(size_t index, std::span<std::byte> target)>;
  /// Called on the background thread, once the shard is on the disk or failed.
  using Report = std::function<void(const Result<Shard> &shard)>;

  /// Over all the ranks, `pieces` must hold each element of the state exactly
  /// once: of replicas, only one saves. A rank may have none.
  ShardWriter(format::Training training, int rank, std::vector<Piece> pieces);

  /// Allocates the buffer and touches its pages in the background, so that the
  /// first save stalls no longer than the others.
  Status prepare();

  /// Waits for the previous save, copies the pieces and returns: the state may
  /// then change. Writes the shard into `staging`, from `Folder::beginSave`, in
  /// the background. Calls `report` once, unless it returns an error itself.
  Status save(const std::string &staging, const CopyPiece &copy, Report report);

  /// Returns when the last save has been reported.
  void wait();

private:
  Status layOut();

  format::Training training;
  int rank;
  std::vector<Piece> pieces;
  /// Shared with the background thread. Null until the shard is laid out.
  std::shared_ptr<format::Mapping> buffer;
  /// The shard as it will be on the disk: a prefix of `buffer`.
  std::span<std::byte> image;
  /// For each piece, where it lies in `image`.
  std::vector<std::span<std::byte>> places;
  std::jthread background;
};

} // namespace raddle::checkpoint

#endif // RADDLE_RUNTIME_CHECKPOINT_SHARDWRITER_H
