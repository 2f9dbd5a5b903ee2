/* A Float32 kernel under test, on vectors from `nnconform generate vectors.h --op Activation`.
 * It logs to standard error, and records its results for `nnconform check` on standard output. */
#include <stdio.h>

#include "vectors.h"

static nnc_status execute(const nnc_case *c, void *const outputs[]) {
  const nnc_tensor *input = nnc_input(c, 0);
  if (!nnc_same(c->op, "Activation") || input->dtype != NNC_FLOAT32 || !nnc_is(c, "function", "LeakyReLu"))
    return NNC_UNSUPPORTED;
  const float *x = input->data, slope = nnc_real(c, "a");
  float *y = outputs[0];
  for (size_t i = 0; i < input->count; i++) y[i] = x[i] > 0 ? x[i] : slope * x[i];
  return NNC_OK;
}

static int to_stderr(int character) { return fputc(character, stderr); }

int main(void) {
  nnc_backend backend = {.execute = execute, .log = to_stderr, .record = putchar};
  return nnc_run(nnc_set_vectors(), &backend, NULL);
}
