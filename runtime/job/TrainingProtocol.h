// What the supervisor and the ranks of a training job tell each other.
//
//   supervisor                     each rank
//   Train (Assignment)       ->    loads its state, and runs the steps by
//   itself
//                            <-    Stepped, Evaluated (rank 0 only); Alive
//                            <-    Spans, if the job is traced
//                            <-    SaveDue (Progress), and waits
//   Save (the staging path)  ->    copies its state, and goes on
//                            <-    ShardWritten (ShardReport)
//   Stop                     ->    votes to stop
//                            <-    Done (Outcome), or Failed

#ifndef RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H
#define RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H

#include "runtime/checkpoint/Manifest.h"
#include "runtime/job/Channel.h"
#include "runtime/job/TrainOptions.h"

namespace raddle::runtime {

/// With the plan, it determines all that a rank computes.
struct Assignment {
  TrainOptions options;
  checkpoint::Progress start;
  /// The verified checkpoint of `start`, or empty for the plan's weights.
  std::string checkpointPath;

  Message encode() const;
  static Result<Assignment> decode(const Message &message);
};

struct StepReport {
  int64_t step = 0;
  double loss = 0;
  double learningRate = 0;
  /// Before clipping.
  double gradientNorm = 0;
  /// Without saving and evaluating.
  double seconds = 0;
  uint64_t tokens = 0;
};

struct EvaluationReport {
  int64_t step = 0;
  /// NaN if nothing counted.
  double loss = 0;
  uint64_t rows = 0;
  /// Those that fill no batch.
  uint64_t rowsLeftOver = 0;
  double seconds = 0;
};

struct ShardReport {
  checkpoint::Shard shard;
  /// How long the rank stood still for this save.
  double stallSeconds = 0;
};

/// Every rank has the same.
struct Outcome {
  int64_t lastStep = 0;
  /// If the step after that did not commit, these are its results.
  bool hasDiverged = false;
  double loss = 0;
  double lossWeight = 0;
  double gradientNorm = 0;
};

} // namespace raddle::runtime

#endif // RADDLE_RUNTIME_JOB_TRAININGPROTOCOL_H
