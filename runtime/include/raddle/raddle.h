/* Raddle's C API: loads a plan and runs it. Link with -lraddle. */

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
  RADDLE_INTERNAL_ERROR = 7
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
