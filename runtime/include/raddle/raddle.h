/* Raddle's C API: loads a plan, and runs or trains it. Link with -lraddle. */

#ifndef RADDLE_RADDLE_H
#define RADDLE_RADDLE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/** After any status but `RADDLE_OK`, `raddle_last_error` gives the cause. */
typedef enum raddle_status {
  RADDLE_OK = 0,
  /** A wrong name, type or shape, a broken guard, an index out of range. */
  RADDLE_INVALID_ARGUMENT = 1,
  /** The file is not a plan, or is damaged. */
  RADDLE_CORRUPT = 2,
  /** The plan needs another CPU or another version of Raddle. */
  RADDLE_UNSUPPORTED = 3,
  RADDLE_IO_ERROR = 4,
  RADDLE_OUT_OF_MEMORY = 5,
  /** A worker died or hung. The next run starts new workers. */
  RADDLE_WORKER_LOST = 6,
  RADDLE_INTERNAL_ERROR = 7,
  /** A hook ended the training before its last step. */
  RADDLE_INTERRUPTED = 8
} raddle_status;

typedef enum raddle_type {
  /** One byte, 0 or 1. */
  RADDLE_BOOL = 1,
  RADDLE_U8 = 2,
  RADDLE_I8 = 3,
  RADDLE_I16 = 4,
  RADDLE_I32 = 5,
  RADDLE_I64 = 6,
  RADDLE_F16 = 7,
  RADDLE_BF16 = 8,
  RADDLE_F32 = 9,
  RADDLE_F64 = 10
} raddle_type;

/** In the description of an input or output, an extent that varies by run. */
#define RADDLE_DYNAMIC (-1)

/** A dense row-major tensor. It owns nothing that it points to. */
typedef struct raddle_tensor {
  const char *name;
  /** A `raddle_type`. */
  int32_t type;
  size_t rank;
  const int64_t *shape;
  const void *data;
  size_t size_bytes;
} raddle_tensor;

/** A field that is 0 takes its default. */
typedef struct raddle_options {
  /** Set to `sizeof(raddle_options)`, so that later versions can add fields. */
  size_t struct_size;
  /** For each device. By default the devices share the usable cores. */
  int32_t threads;
  /** How long one device may keep the others waiting; 300 by default. */
  double hang_timeout_seconds;
  /**
   * For a weightless plan, the path of a safetensors file or of a folder of
   * them. They must not change while the session is open.
   */
  const char *weights;
} raddle_options;

/**
 * A loaded plan, with its threads and workers. Each session takes one call at a
 * time, from any thread; different sessions are independent.
 */
typedef struct raddle_session raddle_session;

/**
 * Loads the plan at `path`. A plan holds native code: trust it as you would a
 * shared library. `options` may be null. On failure `*session` is null.
 */
raddle_status raddle_open(const char *path, const raddle_options *options,
                          raddle_session **session);

/** Ends the session's threads and workers, and frees it. Accepts null. */
void raddle_close(raddle_session *session);

/**
 * Describe the plan's inputs and outputs, in the model's order and without
 * data. The descriptions last as long as the session.
 */
const raddle_tensor *raddle_inputs(const raddle_session *session,
                                   size_t *count);
const raddle_tensor *raddle_outputs(const raddle_session *session,
                                    size_t *count);

/**
 * Runs the plan on `inputs`, which are matched by name. The outputs are in the
 * model's order and belong to the session. They last until its next run, to
 * which they may be inputs. A session can still be used after a run has failed.
 */
raddle_status raddle_run(raddle_session *session, const raddle_tensor *inputs,
                         size_t input_count, const raddle_tensor **outputs,
                         size_t *output_count);

/**
 * An option of `raddle train`, without its dashes: `{"lr", "3e-4"}`. A flag
 * takes "true" or "false".
 */
typedef struct raddle_train_option {
  const char *name;
  const char *value;
} raddle_train_option;

/** A step that has committed. Later versions may add fields at the end. */
typedef struct raddle_step {
  /** Counts from 1. */
  int64_t step;
  double loss;
  double learning_rate;
  /** Before clipping. */
  double gradient_norm;
  double seconds;
  int64_t tokens;
} raddle_step;

/**
 * Any hook may be null. Hooks are called in order, on the thread that called
 * `raddle_train`, and what they are given lasts until they return. The devices
 * do not wait for `after_step` or `after_evaluation`, and may be steps ahead.
 *
 * A hook returns 0 to go on. Anything else makes the job save and end, except
 * from `before_save`, where it ends the job without that save.
 */
typedef struct raddle_train_hooks {
  /** Set to `sizeof(raddle_train_hooks)`, so that later versions can add hooks.
   */
  size_t struct_size;
  /** The first argument of each hook. */
  void *context;
  int (*after_step)(void *context, const raddle_step *step);
  int (*after_evaluation)(void *context, int64_t step, double loss);
  /**
   * The devices wait for it. Files that it writes into `folder` appear with the
   * checkpoint, or not at all.
   */
  int (*before_save)(void *context, int64_t step, const char *folder);
  /** The checkpoint in `folder` is whole, and on the disk. */
  int (*after_save)(void *context, int64_t step, const char *folder);
  /** Receives what the command would tell its user, such as a warning. */
  void (*notice)(void *context, const char *message);
} raddle_train_hooks;

/**
 * Does what `raddle train` does with the plan at `path`, and returns when the
 * job's workers have ended. It handles no signals. `hooks` may be null.
 */
raddle_status raddle_train(const char *path, const raddle_train_option *options,
                           size_t option_count,
                           const raddle_train_hooks *hooks);

/** The bytes in one element of a `raddle_type`, or 0 if `type` is none. */
size_t raddle_type_size(int32_t type);

/** The cause of this thread's last failure. It lasts until the next one. */
const char *raddle_last_error(void);

/** Such as "0.1.0". */
const char *raddle_version(void);

#ifdef __cplusplus
}
#endif

#endif /* RADDLE_RADDLE_H */
