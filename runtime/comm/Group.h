// The ranks that take part in a collective.

#ifndef RADDLE_RUNTIME_COMM_GROUP_H
#define RADDLE_RUNTIME_COMM_GROUP_H

#include "runtime/format/Manifest.h"

namespace raddle::runtime {

/// Evenly spaced ranks, numbered from 0 as members.
struct Group {
  int firstRank = 0;
  int rankStride = 1;
  int size = 1;
  /// Which member this rank is.
  int self = 0;

  int rankOf(int member) const { return firstRank + member * rankStride; }
  bool operator==(const Group &) const = default;
};

/// The ranks that differ from `rank` only along `axis` of the mesh.
inline Group groupAlong(const format::Manifest &manifest, uint32_t axis,
                        int rank) {
  Group group;
  for (int inner = manifest.mesh_size() - 1; inner >= static_cast<int>(axis);
       --inner) {
    group.rankStride *= group.size;
    group.size = static_cast<int>(manifest.mesh(inner).extent());
  }
  group.self = rank / group.rankStride % group.size;
  group.firstRank = rank - group.self * group.rankStride;
  return group;
}

/// One end of a channel between stages.
struct Link {
  int peer = 0;
  uint32_t channel = 0;
  bool isOutgoing = false;

  bool operator==(const Link &) const = default;
};

/// The ranks that one rank talks to.
struct Neighbours {
  struct Channel {
    Link link;
    /// Among its sender's outgoing channels.
    size_t place = 0;
    /// How many sends it must hold; see `findChannelDepths`.
    size_t depth = 0;
  };

  Neighbours() = default;
  Neighbours(const format::Manifest &manifest, int rank);

  /// One for each axis of the mesh.
  std::vector<Group> groups;
  /// In an order that all the ranks agree on.
  std::vector<Channel> channels;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_GROUP_H
