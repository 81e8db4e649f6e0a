// Collectives between GPUs.

#ifndef RADDLE_RUNTIME_COMM_NCCLCOMMUNICATOR_H
#define RADDLE_RUNTIME_COMM_NCCLCOMMUNICATOR_H

#include "runtime/comm/Communicator.h"
#include "runtime/comm/NcclGroups.h"

namespace raddle::runtime {

/// Records its collectives in `queue`, which must outlive it. They run on a
/// stream of their own, beside the kernels between their start and their wait.
Result<std::unique_ptr<Communicator>> createNcclCommunicator(
    GraphQueue &queue, const ops::FunctionFinder &find,
    const Neighbours &neighbours, const AddressExchange &exchange,
    std::chrono::milliseconds timeout, FlightRecorder *flight = nullptr);

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_COMM_NCCLCOMMUNICATOR_H
