// The graph operations on a paged cache of keys and values.

#ifndef RADDLE_DIALECTS_GRAPH_CACHEOPS_H
#define RADDLE_DIALECTS_GRAPH_CACHEOPS_H

#include "dialects/graph/Ops.h"

#define GET_OP_CLASSES
#include "dialects/graph/CacheOps.h.inc"

namespace raddle::graph {

/// Part of the dialect's initialization.
void registerCacheOps(GraphDialect &dialect);

/// The positions in a page.
constexpr int64_t kPageSlots = 16;
/// The dimension of heads, in a cache and in the tensors of tokens alike.
constexpr int64_t kCacheHeadDim = 1;
/// The parts of attention take turns at blocks of so many keys.
constexpr int64_t kCpuBlockKeys = 64, kGpuBlockKeys = 128;
/// What follows the features in a part of attention: a peak and a total.
constexpr int64_t kPartStatistics = 2;

enum class CacheKind : uint8_t { Keys, Values };

/// The type of a cache for `rows`, which is (token, head, feature).
TensorType cacheType(CacheKind kind, Size pages, Value rows);

/// Where a run's tokens lie: `i64` tensors of [t], [t] and [sequence, page].
struct TokenPlaces {
  Value positions, sequences, pageTable;
};

Value writeCache(Builder &b, CacheKind kind, Value cache, Value rows,
                 const TokenPlaces &places);

struct PagedAttentionOptions {
  /// Broadcasts to (token, head, key's position), and may be null.
  Value bias;
  double scale = 1;
  std::optional<int64_t> window;
  std::optional<double> cap;
  bool zeroesMaskedRows = false;
};

Value attendToCache(Builder &b, Value query, Value keyCache, Value valueCache,
                    const TokenPlaces &places,
                    const PagedAttentionOptions &options);

} // namespace raddle::graph

#endif // RADDLE_DIALECTS_GRAPH_CACHEOPS_H
