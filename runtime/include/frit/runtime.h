/* The C API of models that `frit build` has compiled ahead of time. It needs frit's static runtime,
 * and not libfrit. See docs/ahead-of-time.md. */

#ifndef FRIT_RUNTIME_H
#define FRIT_RUNTIME_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this is C. */

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A model's machine code. The header that `frit build` writes declares one. */
typedef struct frit_program frit_program;
/* A program with its weights. Any number of threads may call it, unless it writes its weights. */
typedef struct frit_model frit_model;

typedef enum frit_status {
  FRIT_OK,
  /* An input breaks one of the model's guards, or an index or a divisor is not valid. */
  FRIT_BAD_INPUT,
  /* The weights cannot be read, are damaged, or belong to another program. */
  FRIT_BAD_FILE,
  /* The processor lacks an instruction set, or the runtime is not the program's own. */
  FRIT_CANNOT_RUN_HERE,
  /* Memory ran out, or a size is too large. */
  FRIT_OUT_OF_MEMORY,
  FRIT_INTERNAL_ERROR
} frit_status;

typedef enum frit_dtype {
  FRIT_BOOL, /* One byte, which is 0 or 1. */
  FRIT_U8,
  FRIT_I8,
  FRIT_I16,
  FRIT_I32,
  FRIT_I64,
  FRIT_F16,
  FRIT_BF16,
  FRIT_F32,
  FRIT_F64,
  FRIT_C64,
  FRIT_C128,
  FRIT_U16,
  FRIT_U32,
  FRIT_U64
} frit_dtype;

/* A number is a tensor of rank 0. */
typedef struct frit_tensor {
  frit_dtype dtype;
  int rank;
  const int64_t* sizes;
  void* data;
  /* In elements. An input may leave this null if it is in row-major order. Outputs always are. */
  const int64_t* strides;
  /* What `frit_release` frees. It is not read from inputs. */
  void* owner;
} frit_tensor;

/* Zeros give the defaults. */
typedef struct frit_options {
  /* By default, all that the process may use. */
  int threads;
  /* If set, opening does not read the weights to check them, so damage may go unseen. */
  int trust_weights;
} frit_options;

/* Maps the file of weights. `options` may be null. On failure, `*model` becomes null. */
frit_status frit_open(const frit_program* program, const char* weights, const frit_options* options,
                      frit_model** model);
/* Outputs stay valid afterwards. The model may be null. */
void frit_close(frit_model* model);

/* Fills in `outputs`, which must be released unless the call fails. An output may be a view of an
 * input or of a weight, if the model returns one. Do not write to a view of a weight. If the model
 * writes that weight, it refuses the view as an input. */
frit_status frit_call(frit_model* model, const frit_tensor* inputs, size_t input_count,
                      frit_tensor* outputs, size_t output_count);
void frit_release(frit_tensor* outputs, size_t count);

/* Makes the model's random ops repeatable. Without it they differ in each process. */
void frit_seed(frit_model* model, uint64_t seed);

/* Null past the last one, or if the model is. A name lasts as long as the model. */
const char* frit_input_name(const frit_model* model, size_t index);
const char* frit_output_name(const frit_model* model, size_t index);

/* Fills in an input's dtype, rank and sizes, which last as long as the model. A size that may vary
 * is -1. The other fields become null. */
frit_status frit_input_type(const frit_model* model, size_t index, frit_tensor* type);

/* The message of this thread's last failure. It lasts until the next one. */
const char* frit_error(void);

/* The whole of the program `run`. `weights` is the file to use if there is none of that name
 * beside the executable. Returns the exit status. */
int frit_main(const frit_program* program, const char* weights, int argc, char** argv);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
