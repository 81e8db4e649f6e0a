/* Runs any plan on inputs of zeros, and prints the start of each output.
 *
 *   raddle-c-example PLAN [EXTENT]
 *
 * EXTENT, 4 by default, is given to every dynamic dimension. */

#include <inttypes.h>
#include <raddle/raddle.h>
#include <stdio.h>
#include <stdlib.h>

static void *allocateZeros(size_t count, size_t sizeBytes) {
  void *block = calloc(count ? count : 1, sizeBytes);
  if (!block) {
    fputs("out of memory\n", stderr);
    exit(1);
  }
  return block;
}

static raddle_tensor makeZeros(raddle_tensor tensor, int64_t extent) {
  int64_t *shape = allocateZeros(tensor.rank, sizeof *shape);
  tensor.size_bytes = raddle_type_size(tensor.type);
  for (size_t dim = 0; dim < tensor.rank; ++dim) {
    shape[dim] =
        tensor.shape[dim] == RADDLE_DYNAMIC ? extent : tensor.shape[dim];
    tensor.size_bytes *= shape[dim];
  }
  tensor.shape = shape;
  tensor.data = allocateZeros(tensor.size_bytes, 1);
  return tensor;
}

static void print(const raddle_tensor *tensor) {
  printf("%s [", tensor->name);
  for (size_t dim = 0; dim < tensor->rank; ++dim)
    printf("%s%" PRId64, dim ? ", " : "", tensor->shape[dim]);
  printf("]");
  if (tensor->type == RADDLE_F32)
    for (size_t i = 0; i < 4 && i < tensor->size_bytes / sizeof(float); ++i)
      printf(" %g", ((const float *)tensor->data)[i]);
  printf("\n");
}

int main(int argc, char **argv) {
  if (argc < 2 || argc > 3) {
    fprintf(stderr, "usage: %s PLAN [EXTENT]\n", argv[0]);
    return 2;
  }
  raddle_session *session = NULL;
  if (raddle_open(argv[1], NULL, &session) != RADDLE_OK) {
    fprintf(stderr, "%s\n", raddle_last_error());
    return 1;
  }

  size_t inputCount = 0;
  const raddle_tensor *descriptions = raddle_inputs(session, &inputCount);
  raddle_tensor *inputs = allocateZeros(inputCount, sizeof *inputs);
  for (size_t i = 0; i < inputCount; ++i)
    inputs[i] = makeZeros(descriptions[i], argc == 3 ? atoll(argv[2]) : 4);

  size_t outputCount = 0;
  const raddle_tensor *outputs = NULL;
  raddle_status status =
      raddle_run(session, inputs, inputCount, &outputs, &outputCount);
  if (status != RADDLE_OK)
    fprintf(stderr, "%s\n", raddle_last_error());
  for (size_t i = 0; i < outputCount; ++i)
    print(&outputs[i]);

  for (size_t i = 0; i < inputCount; ++i) {
    free((void *)inputs[i].shape);
    free((void *)inputs[i].data);
  }
  free(inputs);
  raddle_close(session);
  return status == RADDLE_OK ? 0 : 1;
}
