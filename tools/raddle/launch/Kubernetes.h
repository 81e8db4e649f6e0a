// A job as a manifest for Kubernetes.

#ifndef RADDLE_TOOLS_RADDLE_LAUNCH_KUBERNETES_H
#define RADDLE_TOOLS_RADDLE_LAUNCH_KUBERNETES_H

#include "tools/raddle/launch/Agents.h"

namespace raddle::cli {

/// An Indexed Job, as JSON. It refers to a Secret, and holds none.
Result<std::string> writeKubernetesJob(const LaunchOptions &options,
                                       Agents agents);

} // namespace raddle::cli

#endif // RADDLE_TOOLS_RADDLE_LAUNCH_KUBERNETES_H
