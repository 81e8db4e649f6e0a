/* Continues a prompt, and prints each token as soon as it is known.
 *
 *   raddle-c-generate-example PLAN COUNT TOKEN...
 */

#include <inttypes.h>
#include <raddle/engine.h>
#include <stdio.h>
#include <stdlib.h>

static raddle_status generate(raddle_engine *engine, raddle_request request) {
  raddle_engine_info info = {.struct_size = sizeof info};
  raddle_engine_describe(engine, &info);
  request.stop_tokens = info.stop_tokens;
  request.stop_token_count = info.stop_token_count;

  int64_t number = 0;
  raddle_status status = raddle_engine_submit(engine, &request, &number);
  while (status == RADDLE_OK) {
    const raddle_token *tokens = NULL;
    size_t count = 0;
    status = raddle_engine_step(engine, &tokens, &count);
    /* A long prompt takes several steps, and only the last gives a token. */
    if (status != RADDLE_OK || count == 0)
      continue;
    printf("%" PRId64 "\n", tokens[0].token);
    fflush(stdout);
    if (tokens[0].finish != RADDLE_FINISH_NOT_YET)
      break;
  }
  return status;
}

int main(int argc, char **argv) {
  if (argc < 4) {
    fprintf(stderr, "usage: %s PLAN COUNT TOKEN...\n", argv[0]);
    return 2;
  }
  size_t length = argc - 3;
  int64_t *prompt = calloc(length, sizeof *prompt);
  if (!prompt) {
    fputs("out of memory\n", stderr);
    return 1;
  }
  for (size_t i = 0; i < length; ++i)
    prompt[i] = atoll(argv[3 + i]);

  raddle_engine *engine = NULL;
  raddle_status status = raddle_engine_open(argv[1], NULL, NULL, &engine);
  if (status == RADDLE_OK)
    status =
        generate(engine, (raddle_request){.struct_size = sizeof(raddle_request),
                                          .prompt = prompt,
                                          .prompt_length = length,
                                          .max_new_tokens = atoll(argv[2])});
  if (status != RADDLE_OK)
    fprintf(stderr, "%s\n", raddle_last_error());
  raddle_engine_close(engine);
  free(prompt);
  return status == RADDLE_OK ? 0 : 1;
}
