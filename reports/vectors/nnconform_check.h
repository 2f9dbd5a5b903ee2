/* Runs the cases of a header from `nnconform generate` on a backend, and judges its answers.
 * Freestanding C99: no heap, no C library and no floating-point arithmetic.
 * Define NNC_NO_JSON to leave out the text that `record` needs. */
#ifndef NNCONFORM_CHECK_H
#define NNCONFORM_CHECK_H

#include <stddef.h>
#include <stdint.h>

#ifdef NNC_NO_JSON
#define NNC_JSON(pieces) NULL
#else
#define NNC_JSON(pieces) pieces
#endif
#define NNC_FLOATS(count) union { uint32_t bits[count]; float values[count]; }
#define NNC_MAX_OUTPUTS 64

/* Float32 is stored as float, and the 16-bit floats as their bits in a uint16_t. Boolean is a uint8_t. */
typedef enum {
  NNC_FLOAT32, NNC_FLOAT16, NNC_BFLOAT16, NNC_QASYMM_U8, NNC_QASYMM_S8, NNC_QSYMM_S8, NNC_QSYMM_S16,
  NNC_PER_AXIS_S8, NNC_SIGNED32, NNC_SIGNED64, NNC_BOOLEAN
} nnc_dtype;

typedef struct { const void *low, *high; } nnc_interval; /* Inclusive, and stored like the output. */

typedef struct {
  const char *name; /* "input0", "output0", "weight", ... */
  nnc_dtype dtype;
  uint32_t rank, shape[5];
  const float *scales;
  uint32_t scale_count;
  int32_t offset;
  int64_t quant_dim; /* -1 if unset. */
  const void *data;  /* Row-major. For an output it is one right answer. NULL in a case to validate. */
  size_t count;      /* Of `data`. */
  /* An output's element is right if it lies in any of the intervals, or is NaN where nan_ok is set. */
  const nnc_interval *intervals;
  uint32_t interval_count;
  const uint8_t *nan_ok;
} nnc_tensor;

/* One of `text`, `real` and `ints` is set, or none for a param that is unset or an empty list. */
typedef struct {
  const char *name;
  const char *text; /* An enum's name. */
  const float *real;
  const int64_t *ints; /* An integer, a bool, a list, or the lists of a list one after another. */
  uint32_t count;
  const uint32_t *row_sizes; /* Of a list of lists. */
  uint32_t row_count;
} nnc_param;

typedef struct {
  const char *name, *op;
  const char *rule;          /* The one by which it must be rejected, or NULL. */
  int executes;              /* Otherwise it is a case to validate. */
  const nnc_tensor *tensors; /* Inputs, then outputs, then constants. */
  uint32_t input_count, output_count, constant_count;
  const nnc_param *params;
  uint32_t param_count;
  const uint8_t *input_handles; /* 0 is a null handle. */
  uint32_t input_handle_count;
  const uint8_t *output_handles;
  uint32_t output_handle_count;
  const char *const *json;
} nnc_case;

typedef union { int64_t i64; int32_t i32; int16_t i16; float f32; } nnc_word;
typedef struct { const char *about; const nnc_case *const *cases; size_t count; nnc_word *work; } nnc_set;

typedef enum { NNC_OK, NNC_REJECT, NNC_UNSUPPORTED } nnc_status;
typedef int (*nnc_put)(int character); /* Such as putchar. */

/* Any member may be NULL. */
typedef struct {
  nnc_status (*execute)(const nnc_case *c, void *const outputs[]);
  nnc_status (*validate)(const nnc_case *c);
  nnc_put log;    /* Gets a line for each failure, and the totals. */
  nnc_put record; /* Gets each executed case with the backend's outputs, as JSON Lines for `nnconform check`. */
} nnc_backend;

typedef struct { size_t pass, fail, unsupported; } nnc_totals;

/* Reading a case */

static inline int nnc_same(const char *a, const char *b) {
  if (!a || !b) return 0;
  while (*a && *a == *b) a++, b++;
  return *a == *b;
}

/* These give NULL for a tensor or param that the case lacks. */
static inline const nnc_tensor *nnc_input(const nnc_case *c, uint32_t index) {
  return index < c->input_count ? &c->tensors[index] : NULL;
}

static inline const nnc_tensor *nnc_output(const nnc_case *c, uint32_t index) {
  return index < c->output_count ? &c->tensors[c->input_count + index] : NULL;
}

static inline const nnc_tensor *nnc_constant(const nnc_case *c, const char *name) {
  for (uint32_t i = 0; i < c->constant_count; i++) {
    const nnc_tensor *tensor = &c->tensors[c->input_count + c->output_count + i];
    if (nnc_same(tensor->name, name)) return tensor;
  }
  return NULL;
}

static inline const nnc_param *nnc_find(const nnc_case *c, const char *name) {
  for (uint32_t i = 0; i < c->param_count; i++)
    if (nnc_same(c->params[i].name, name)) return &c->params[i];
  return NULL;
}

/* These give 0 where the case has no such param of that kind. */
static inline int64_t nnc_int(const nnc_case *c, const char *name) {
  const nnc_param *param = nnc_find(c, name);
  return param && param->ints ? *param->ints : 0;
}

static inline float nnc_real(const nnc_case *c, const char *name) {
  const nnc_param *param = nnc_find(c, name);
  return param && param->real ? *param->real : 0.0f;
}

static inline int nnc_is(const nnc_case *c, const char *name, const char *value) {
  const nnc_param *param = nnc_find(c, name);
  return param && nnc_same(param->text, value);
}

/* Judging */

static inline unsigned nnc_element_size(nnc_dtype dtype) {
  switch (dtype) {
  case NNC_SIGNED64: return 8;
  case NNC_FLOAT32: case NNC_SIGNED32: return 4;
  case NNC_FLOAT16: case NNC_BFLOAT16: case NNC_QSYMM_S16: return 2;
  default: return 1;
  }
}

/* An integer's value, or a float's bits with their sign extended. */
static inline int64_t nnc_load(nnc_dtype dtype, const void *data, size_t index) {
  unsigned size = nnc_element_size(dtype);
  const unsigned char *from = (const unsigned char *)data + index * size;
  nnc_word word = {0};
  if (size == 1) return dtype == NNC_QASYMM_U8 || dtype == NNC_BOOLEAN ? *from : *(const signed char *)from;
  for (unsigned i = 0; i < size; i++) ((unsigned char *)&word)[i] = from[i];
  return size == 2 ? word.i16 : size == 4 ? word.i32 : word.i64;
}

/* Gives 0 for NaN. Otherwise `key` is an integer that sorts as the element does, and is the same for both zeros. */
static inline int nnc_key(nnc_dtype dtype, const void *data, size_t index, int64_t *key) {
  int64_t bits = nnc_load(dtype, data, index), magnitude = bits & (dtype == NNC_FLOAT32 ? 0x7fffffff : 0x7fff);
  *key = dtype > NNC_BFLOAT16 ? bits : bits < 0 ? -magnitude : magnitude;
  return dtype > NNC_BFLOAT16 || magnitude <= (dtype == NNC_FLOAT32 ? 0x7f800000 : dtype == NNC_FLOAT16 ? 0x7c00 : 0x7f80);
}

static inline int nnc_is_right(const nnc_tensor *output, const void *result, size_t index) {
  int64_t got, low, high;
  if (!nnc_key(output->dtype, result, index, &got)) return output->nan_ok && output->nan_ok[index];
  for (uint32_t i = 0; i < output->interval_count; i++)
    if (nnc_key(output->dtype, output->intervals[i].low, index, &low) &&
        nnc_key(output->dtype, output->intervals[i].high, index, &high) && low <= got && got <= high)
      return 1;
  return 0;
}

/* Printing */

static inline void nnc_say(nnc_put put, const char *text) {
  while (put && *text) put((unsigned char)*text++);
}

/* It subtracts, since small cores divide 64 bits in a library. */
static inline void nnc_say_number(nnc_put put, int64_t value) {
  uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value, powers[19];
  int top = 0;
  if (!put) return;
  if (value < 0) put('-');
  for (powers[0] = 1; top < 18 && powers[top] * 10 <= rest; top++) powers[top + 1] = powers[top] * 10;
  for (; top >= 0; top--) {
    int digit = '0';
    for (; rest >= powers[top]; rest -= powers[top]) digit++;
    put(digit);
  }
}

/* A float is shown as its bits. */
static inline void nnc_say_element(nnc_put put, nnc_dtype dtype, const void *data, size_t index) {
  int64_t value = nnc_load(dtype, data, index);
  if (dtype > NNC_BFLOAT16) {
    nnc_say_number(put, value);
  } else if (put) {
    nnc_say(put, "0x");
    for (unsigned i = 2 * nnc_element_size(dtype); i--;) put("0123456789abcdef"[(uint32_t)value >> 4 * i & 15]);
  }
}

/* Little-endian, whatever the target's byte order. */
static inline void nnc_say_base64(nnc_put put, const nnc_tensor *tensor, const void *data) {
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  uint32_t pending = 0, bits = 0;
  for (size_t i = 0; i < tensor->count; i++) {
    uint64_t value = (uint64_t)nnc_load(tensor->dtype, data, i);
    for (unsigned left = nnc_element_size(tensor->dtype); left--; value >>= 8) {
      pending = pending << 8 | (uint32_t)(value & 255);
      for (bits += 8; bits >= 6; bits -= 6) put(digits[pending >> (bits - 6) & 63]);
    }
  }
  if (bits) put(digits[pending << (6 - bits) & 63]), nnc_say(put, bits == 2 ? "==" : "=");
}

static inline void nnc_record(nnc_put put, const nnc_case *c, void *const outputs[]) {
  uint32_t next = 0;
  for (const char *const *piece = c->json; *piece; piece++) {
    nnc_say(put, *piece);
    if (!**piece) {
      uint32_t output = next - c->input_count;
      nnc_say_base64(put, &c->tensors[next], output < c->output_count ? outputs[output] : c->tensors[next].data);
      next++;
    }
  }
  put('\n');
}

static inline void nnc_say_failure(nnc_put log, const nnc_case *c, const char *what) {
  nnc_say(log, "FAIL "), nnc_say(log, c->name), nnc_say(log, ": "), nnc_say(log, what);
}

/* Running. Each of these gives 1 for a pass, 0 for a failure and -1 for an unsupported case. */

static inline int nnc_judge(nnc_put log, const nnc_case *c, const nnc_tensor *output, const void *result) {
  size_t wrong = 0, first = 0;
  for (size_t i = 0; i < output->count; i++)
    if (!nnc_is_right(output, result, i) && !wrong++) first = i;
  if (!wrong) return 1;
  nnc_say_failure(log, c, output->name);
  nnc_say(log, "["), nnc_say_number(log, (int64_t)first);
  nnc_say(log, "] is "), nnc_say_element(log, output->dtype, result, first);
  nnc_say(log, ", allowed ["), nnc_say_element(log, output->dtype, output->intervals->low, first);
  nnc_say(log, ", "), nnc_say_element(log, output->dtype, output->intervals->high, first);
  nnc_say(log, "]; "), nnc_say_number(log, (int64_t)wrong);
  nnc_say(log, " of "), nnc_say_number(log, (int64_t)output->count), nnc_say(log, " wrong\n");
  return 0;
}

/* Each output gets values far from the right ones, so that an element that the backend doesn't write fails. */
static inline void nnc_spoil(const nnc_case *c, nnc_word *work, void *outputs[]) {
  for (uint32_t i = 0; i < c->output_count; i++) {
    const nnc_tensor *output = nnc_output(c, i);
    size_t size = output->count * nnc_element_size(output->dtype);
    for (size_t at = 0; at < size; at++) ((unsigned char *)work)[at] = ((const unsigned char *)output->data)[at] ^ 0x55;
    outputs[i] = work;
    work += (size + 7) / 8;
  }
}

static inline int nnc_execute(const nnc_backend *backend, const nnc_case *c, nnc_word *work) {
  void *outputs[NNC_MAX_OUTPUTS];
  nnc_status status;
  int right = 1;
  if (!backend->execute) return -1;
  if (c->output_count > NNC_MAX_OUTPUTS) return nnc_say_failure(backend->log, c, "over NNC_MAX_OUTPUTS\n"), 0;
  nnc_spoil(c, work, outputs);
  status = backend->execute(c, outputs);
  if (status == NNC_UNSUPPORTED) return -1;
  if (status != NNC_OK) {
    nnc_spoil(c, work, outputs); /* So that it fails in the record too. */
    nnc_say_failure(backend->log, c, "rejected a well-formed case\n");
    right = 0;
  }
  if (backend->record && c->json) nnc_record(backend->record, c, outputs);
  for (uint32_t i = 0; right && i < c->output_count; i++) right = nnc_judge(backend->log, c, nnc_output(c, i), outputs[i]);
  return right;
}

static inline int nnc_validate(const nnc_backend *backend, const nnc_case *c) {
  nnc_status status = backend->validate ? backend->validate(c) : NNC_UNSUPPORTED;
  if (status == NNC_UNSUPPORTED) return -1;
  if (status == (c->rule ? NNC_REJECT : NNC_OK)) return 1;
  nnc_say_failure(backend->log, c, c->rule ? "accepted, although it breaks " : "rejected, although it is valid");
  nnc_say(backend->log, c->rule ? c->rule : ""), nnc_say(backend->log, "\n");
  return 0;
}

/* Gives 0 for no failure, 1 for failures, and 2 if no case was run. `totals` may be NULL. */
static inline int nnc_run(nnc_set set, const nnc_backend *backend, nnc_totals *totals) {
  nnc_totals sum = {0, 0, 0};
  for (size_t i = 0; i < set.count; i++) {
    const nnc_case *c = set.cases[i];
    int outcome = c->executes ? nnc_execute(backend, c, set.work) : nnc_validate(backend, c);
    ++*(outcome > 0 ? &sum.pass : outcome < 0 ? &sum.unsupported : &sum.fail);
  }
  nnc_say_number(backend->log, (int64_t)sum.pass), nnc_say(backend->log, " pass, ");
  nnc_say_number(backend->log, (int64_t)sum.fail), nnc_say(backend->log, " fail, ");
  nnc_say_number(backend->log, (int64_t)sum.unsupported), nnc_say(backend->log, " unsupported\n");
  if (totals) *totals = sum;
  return sum.fail ? 1 : sum.pass ? 0 : 2;
}

#endif
