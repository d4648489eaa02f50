/* Calls a model that was built ahead of time. The model takes rows of four floats, and gives a row
 * of scores for each. */

#include <stdio.h>

#include "model.h"

static int report(void) {
  fprintf(stderr, "%s\n", frit_error());
  return 1;
}

int main(int argc, char** argv) {
  const char* weights = argc > 1 ? argv[1] : "model.weights";
  frit_model* model = NULL;
  if (frit_open(&model_program, weights, NULL, &model) != FRIT_OK) {
    return report();
  }

  float values[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
  const int64_t sizes[] = {2, 4};
  const frit_tensor input = {.dtype = FRIT_F32, .rank = 2, .sizes = sizes, .data = values};
  frit_tensor output;
  const frit_status status = frit_call(model, &input, 1, &output, 1);
  frit_close(model);
  if (status != FRIT_OK) {
    return report();
  }

  const float* scores = output.data;
  for (int64_t index = 0; index < output.sizes[0] * output.sizes[1]; ++index) {
    printf("%.9g\n", scores[index]);
  }
  frit_release(&output, 1);
  return 0;
}
