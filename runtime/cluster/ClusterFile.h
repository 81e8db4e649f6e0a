// A cluster's description in YAML, as docs/clusters.md lays it out.

#ifndef RADDLE_RUNTIME_CLUSTER_CLUSTERFILE_H
#define RADDLE_RUNTIME_CLUSTER_CLUSTERFILE_H

#include "runtime/cluster/Cluster.h"

namespace raddle::cluster {

/// Whether a value of `--cluster` is a path, and not a list of presets.
bool namesClusterFile(std::string_view argument);

Result<Cluster> readClusterFile(const std::string &path);

/// Errors start with `fileName` and a line.
Result<Cluster> parseClusterFile(const std::string &text,
                                 const std::string &fileName);

/// A file that describes `nodes` in full, with no preset.
std::string printClusterFile(NodeType nodes);

} // namespace raddle::cluster

#endif // RADDLE_RUNTIME_CLUSTER_CLUSTERFILE_H
