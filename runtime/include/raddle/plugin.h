/*
 * The interface of a plug-in: a shared library of custom operators. It links
 * nothing of Raddle's. raddle/extension.h wraps this for C++.
 */

#ifndef RADDLE_PLUGIN_H
#define RADDLE_PLUGIN_H

#include "raddle.h"

#ifdef __cplusplus
extern "C" {
#endif

#define RADDLE_PLUGIN_VERSION 1

/** A dense row-major tensor in the device's memory. */
typedef struct raddle_view {
  /** A `raddle_type`. */
  int32_t type;
  size_t rank;
  const int64_t *shape;
  void *data;
} raddle_view;

typedef enum raddle_argument_kind {
  RADDLE_ARGUMENT_NONE = 0,
  RADDLE_ARGUMENT_TENSOR = 1,
  /** Also a truth value, as 0 or 1. */
  RADDLE_ARGUMENT_INTEGER = 2,
  RADDLE_ARGUMENT_REAL = 3,
  RADDLE_ARGUMENT_TEXT = 4,
  RADDLE_ARGUMENT_LIST = 5
} raddle_argument_kind;

/** Only the fields of its kind are set. */
typedef struct raddle_argument {
  /** A `raddle_argument_kind`. */
  int32_t kind;
  /** It may be written only if the schema says so, as in `Tensor(a!) out`. */
  raddle_view tensor;
  int64_t integer;
  double real;
  const char *text;
  const struct raddle_argument *items;
  size_t item_count;
} raddle_argument;

/**
 * One call of an operator. All that it points to lasts until the operator
 * returns. Later versions may add fields at the end.
 */
typedef struct raddle_call {
  /** In the order of the schema, with its defaults filled in. */
  const raddle_argument *arguments;
  size_t argument_count;
  /** For the operator to fill. They overlap no argument. */
  const raddle_view *results;
  size_t result_count;
  /** The GPU, whose context is current, or -1 on the CPU. */
  int32_t device;
  /** A `cudaStream_t`. Work on the default stream is ordered with it too. */
  void *stream;

  /* These take the call itself, and only on the operator's own thread. */

  /** Memory on the device, or null. */
  void *(*allocate)(const struct raddle_call *call, size_t size_bytes);
  /** Within the device, and in the stream's order. */
  raddle_status (*copy)(const struct raddle_call *call, void *target,
                        const void *source, size_t size_bytes);
  /** Repeats `element`, which is in the host's memory. */
  raddle_status (*fill)(const struct raddle_call *call, void *target,
                        const void *element, size_t element_bytes,
                        size_t count);
  /** Shares the numbers below `count` among the plan's threads. */
  void (*share)(const struct raddle_call *call, int64_t count,
                void (*body)(void *context, int64_t first, int64_t end),
                void *context);
  /** Makes the run fail with this cause, once the operator returns. */
  void (*fail)(const struct raddle_call *call, const char *message);
} raddle_call;

/** An implementation for one kind of device. `run` may be null. */
typedef struct raddle_function {
  void (*run)(const raddle_call *call, void *context);
  void *context;
} raddle_function;

typedef struct raddle_operator {
  /** Such as "my_ops::scale"; in ONNX, the domain and the operator's type. */
  const char *name;
  /**
   * Its arguments as PyTorch writes them: "(Tensor x, float by=2.0) -> Tensor".
   * If it is null, they go by position and none is written.
   */
  const char *schema;
  /**
   * A letter for each dimension of each tensor argument and each result, as in
   * "... k, k n -> ... n; summed k". Devices may share any letter but those
   * after "; whole". If it is null, every device computes everything.
   */
  const char *signature;
  /**
   * The operator that takes the gradient of this one's first result and then
   * its arguments, and gives a gradient for each tensor of floats among them.
   * It may be null.
   */
  const char *gradient;
  raddle_function cpu;
  raddle_function cuda;
} raddle_operator;

typedef struct raddle_plugin {
  /** `RADDLE_PLUGIN_VERSION` */
  int32_t version;
  const raddle_operator *operators;
  size_t operator_count;
} raddle_plugin;

/** The plug-in defines it. The result lasts as long as the library. */
__attribute__((visibility("default"))) const raddle_plugin *
raddle_describe_plugin(void);

#ifdef __cplusplus
}
#endif

#endif /* RADDLE_PLUGIN_H */
