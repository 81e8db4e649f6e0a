/* Uses the C API from C, which shows that its header is C. */

#include <raddle/raddle.h>

/* Runs the look-up plan at `path` on one id. */
raddle_status lookUpFromC(const char *path, int64_t id, float *result) {
  const int64_t shape[] = {1};
  const float x = 0.5F;
  const raddle_tensor inputs[] = {{"ids", RADDLE_I64, 1, shape, &id, sizeof id},
                                  {"x", RADDLE_F32, 1, shape, &x, sizeof x}};
  const raddle_options options = {.struct_size = sizeof options, .threads = 2};
  raddle_session *session = NULL;
  const raddle_tensor *outputs = NULL;

  raddle_status status = raddle_open(path, &options, &session);
  if (status == RADDLE_OK)
    status = raddle_run(session, inputs, 2, &outputs, NULL);
  if (status == RADDLE_OK)
    *result = *(const float *)outputs[0].data;
  raddle_close(session);
  return status;
}
