/* Raddle's C API for a plan that generates. Link with -lraddle. */

#ifndef RADDLE_ENGINE_H
#define RADDLE_ENGINE_H

#include "raddle/raddle.h"

#ifdef __cplusplus
extern "C" {
#endif

/** A field that is 0 takes its default. */
typedef struct raddle_engine_options {
  /** Set to `sizeof(raddle_engine_options)`. */
  size_t struct_size;
  /** The positions that the cache holds, over all requests. */
  int64_t cache_tokens;
  /** The most tokens in one step. A longer prompt takes several. */
  int64_t step_tokens;
  /** The most requests in one step. The others wait. */
  int64_t step_requests;
} raddle_engine_options;

/** The engine copies what it points to. Zeros ask for greedy decoding. */
typedef struct raddle_request {
  /** Set to `sizeof(raddle_request)`. */
  size_t struct_size;
  const int64_t *prompt;
  size_t prompt_length;
  int64_t max_new_tokens;
  /** The request ends with the first of these that it generates. */
  const int64_t *stop_tokens;
  size_t stop_token_count;
  double temperature;
  /** 0 for no limit. */
  int64_t top_k;
  /** 0 or 1 for no limit. */
  double top_p;
  /** With the prompt and the settings above, it determines the tokens. */
  uint64_t seed;
} raddle_request;

typedef enum raddle_finish {
  RADDLE_FINISH_NOT_YET = 0,
  RADDLE_FINISH_STOP_TOKEN = 1,
  RADDLE_FINISH_LENGTH = 2,
  /** Only from a step that fails. There is no token. */
  RADDLE_FINISH_ERROR = 3
} raddle_finish;

/** The next token of one request. */
typedef struct raddle_token {
  int64_t request;
  int64_t token;
  /** Under the model's own distribution, whatever the sampling settings. */
  double log_probability;
  /** A `raddle_finish`. */
  int32_t finish;
} raddle_token;

/** Later versions may add fields at the end. */
typedef struct raddle_engine_info {
  /** Set to `sizeof(raddle_engine_info)`. */
  size_t struct_size;
  int64_t vocabulary;
  /** The most that a prompt and its new tokens may come to. */
  int64_t max_sequence_tokens;
  int64_t cache_tokens;
  int64_t cache_tokens_in_use;
  int64_t requests_running;
  int64_t requests_waiting;
  /** Since the engine was opened. */
  int64_t tokens_computed;
  int64_t tokens_reused;
  int64_t recoveries;
  /** The rest came with the model, and last as long as the engine. */
  const char *model_name;
  const int64_t *stop_tokens;
  size_t stop_token_count;
  /** Files such as "tokenizer.json", each a vector of `RADDLE_U8`. */
  const raddle_tensor *files;
  size_t file_count;
} raddle_engine_info;

/**
 * A loaded plan, with its cache and its queue of requests. One thread at a time
 * steps it; any thread may submit, cancel or describe meanwhile.
 */
typedef struct raddle_engine raddle_engine;

/** Either set of options may be null. On failure `*engine` is null. */
raddle_status raddle_engine_open(const char *path,
                                 const raddle_options *options,
                                 const raddle_engine_options *engine_options,
                                 raddle_engine **engine);

/** Drops its requests, and frees it. Accepts null. */
void raddle_engine_close(raddle_engine *engine);

/**
 * Queues a request and gives its number. It is refused only if it could never
 * run; while the cache is full, it waits.
 */
raddle_status raddle_engine_submit(raddle_engine *engine,
                                   const raddle_request *request,
                                   int64_t *number);

/** No later step gives it a token. Accepts a request that has ended. */
void raddle_engine_cancel(raddle_engine *engine, int64_t number);

/**
 * Runs the model once, unless there are no requests, and gives at most one
 * token for each. The tokens last until the next step. If a worker is lost, the
 * engine starts another, and the requests go on where they were.
 *
 * A step that fails gives no tokens. It lists the requests that the failure has
 * ended, with `RADDLE_FINISH_ERROR`; the others go on at the next step.
 */
raddle_status raddle_engine_step(raddle_engine *engine,
                                 const raddle_token **tokens, size_t *count);

/** Fills in the first `info->struct_size` bytes. */
void raddle_engine_describe(const raddle_engine *engine,
                            raddle_engine_info *info);

#ifdef __cplusplus
}
#endif

#endif /* RADDLE_ENGINE_H */
