// What the coordinator and the agents tell each other. The messages of
// TrainingProtocol.h travel on the same wire, each with its slot.
//
//   coordinator                    each agent
//                             <-   Hello (Greeting, seats, name)
//   Failed                    ->   leaves the job, since it does not fit in
//   Reset (devices)           ->   ends its workers and forgets its snapshots
//   Seat (SeatOrder), a slot  ->   gives the slot to a spare or a new process
//                             <-   Seated (pid); Ended (how), the slot
//   Dismiss, a slot           ->   kills that worker
//   Stock                     ->   starts the spares that it lacks
//                             <-   Seated (pid); Ended (cause), with no slot
//   Survey (trusted step)     ->   stops fetching, and forgets later snapshots
//                             <-   Holdings (Holding...)
//   Fetch (FetchOrder, boxes) ->   copies them from another agent
//                             <-   Fetched (what failed, if anything did)
//                             <-   Alive (the slots that want a processor)
//                             <-   Stop

#ifndef RADDLE_RUNTIME_JOB_NODE_NODEPROTOCOL_H
#define RADDLE_RUNTIME_JOB_NODE_NODEPROTOCOL_H

#include "runtime/checkpoint/Manifest.h"
#include "runtime/job/node/Socket.h"

namespace raddle::runtime {

struct Greeting {
  /// It comes first, so that any version can tell that it differs.
  uint64_t fingerprint = 0;
  int64_t term = 0;
  Endpoint endpoint;
  int devices = 0;
  /// Of the layout that its workers and snapshots have, or 0.
  int layoutDevices = 0;
  /// The newest that it has seen.
  uint32_t epoch = 0;
  uint32_t seatCount = 0;
};

struct TakenSeat {
  int slot = 0;
  int device = 0;
  pid_t pid = 0;
};

struct SeatOrder {
  int device = 0;
  checkpoint::Progress start;
};

/// A box of the state after `step`.
struct Holding {
  uint32_t box = 0;
  int generation = 0;
  int64_t step = 0;
};

struct FetchOrder {
  Endpoint source;
  int layoutDevices = 0;
  int generation = 0;
  int64_t step = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_NODE_NODEPROTOCOL_H
