// Collectives between GPUs.

#ifndef RADDLE_RUNTIME_COMM_NCCLCOMMUNICATOR_H
#define RADDLE_RUNTIME_COMM_NCCLCOMMUNICATOR_H

#include "runtime/comm/Communicator.h"
#include "runtime/comm/NcclGroups.h"

namespace raddle::runtime {

/// Records its collectives in `queue`, which must outlive it. They run on a
/// stream of their own, beside the kernels between their start and their wait.
/// `groups` has this rank's group on each axis of the mesh.
Result<std::unique_ptr<Communicator>>
createNcclCommunicator(GraphQueue &queue, const ops::FunctionFinder &find,
                       std::span<const Group> groups,
                       const AddressExchange &exchange,
                       std::chrono::milliseconds timeout);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NCCLCOMMUNICATOR_H
