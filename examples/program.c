// Float32 Addition on the wire protocol, in C99 with POSIX's getline and no other dependency.
//
//     cc -O2 -o program examples/program.c
//     nnconform run exec:./program

#define _POSIX_C_SOURCE 200809L
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANK = 5, MAX_ELEMENTS = 1 << 26 };

typedef struct {
    size_t rank, shape[MAX_RANK], size;
    float *data;
} Tensor;

// ---- The kernel. Sizes of 1 broadcast.

static bool fits(const Tensor *a, const Tensor *b, const Tensor *y) {
    if (a->rank != y->rank || b->rank != y->rank) return false;
    for (size_t axis = 0; axis < y->rank; axis++) {
        size_t p = a->shape[axis], q = b->shape[axis];
        if ((p != q && p != 1 && q != 1) || y->shape[axis] != (p == 1 ? q : p)) return false;
    }
    return true;
}

// The element of x that goes with this element of y.
static float broadcast(const Tensor *x, const Tensor *y, size_t index) {
    size_t offset = 0, stride = 1;
    for (size_t axis = y->rank; axis-- > 0; index /= y->shape[axis]) {
        offset += index % y->shape[axis] % x->shape[axis] * stride;
        stride *= x->shape[axis];
    }
    return x->data[offset];
}

static void add(const Tensor *a, const Tensor *b, Tensor *y) {
    for (size_t i = 0; i < y->size; i++) y->data[i] = broadcast(a, y, i) + broadcast(b, y, i);
}

// ---- Just enough JSON. A value is a pointer to its first character, or NULL if it is absent.

static const char *after_space(const char *text) { return text + strspn(text, " \t\r\n"); }

// The comma, colon or bracket that follows a value.
static const char *end_of(const char *text) {
    int depth = 0;
    for (bool quoted = false; *text; text++) {
        if (*text == '"') quoted = !quoted;
        else if (quoted) text += *text == '\\' && text[1];
        else if (depth == 0 && strchr(",:]}", *text)) break;
        else depth += (*text == '[' || *text == '{') - (*text == ']' || *text == '}');
    }
    return text;
}

// An item of an array. In an object, keys and values count as items in turn.
static const char *item(const char *list, size_t index) {
    if (!list || (*list != '[' && *list != '{')) return NULL;
    const char *text = after_space(list + 1);
    for (; index > 0; index--) {
        text = end_of(text);
        if (*text != ',' && *text != ':') return NULL;
        text = after_space(text + 1);
    }
    return text == end_of(text) ? NULL : text;
}

static bool is(const char *value, const char *string) {
    size_t length = strlen(string);
    return value && *value == '"' && strncmp(value + 1, string, length) == 0 && value[length + 1] == '"';
}

static const char *member(const char *object, const char *key) {
    for (size_t index = 0; item(object, index); index += 2)
        if (is(item(object, index), key)) return item(object, index + 1);
    return NULL;
}

// ---- Tensor data is the little-endian bytes, in base64.

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static bool read_data(const char *string, Tensor *x) {
    unsigned char *next = (unsigned char *)x->data, *end = next + x->size * sizeof(float);
    unsigned bits = 0, count = 0;
    for (const char *digit; string && next < end && *++string && (digit = strchr(DIGITS, *string));) {
        bits = bits << 6 | (unsigned)(digit - DIGITS);
        if ((count += 6) >= 8) *next++ = (unsigned char)(bits >> (count -= 8));
    }
    return next == end;
}

static void print_data(const Tensor *y) {
    const unsigned char *bytes = (const unsigned char *)y->data;
    size_t length = y->size * sizeof(float);
    for (size_t i = 0; i < length; i += 3) {
        unsigned long group = 0;
        for (size_t j = 0; j < 3; j++) group = group << 8 | (i + j < length ? bytes[i + j] : 0);
        for (size_t j = 0; j < 4; j++) putchar(i + j <= length ? DIGITS[group >> (18 - 6 * j) & 63] : '=');
    }
}

// ---- The protocol.

// False for a tensor that is absent, of another type, or too large.
static bool allocate(const char *tensor, Tensor *x) {
    if (!is(member(tensor, "dtype"), "Float32")) return false;
    x->size = 1;
    for (const char *text; (text = item(member(tensor, "shape"), x->rank)); x->rank++) {
        size_t size = strtoul(text, NULL, 10);
        if (x->rank == MAX_RANK || size == 0 || size > MAX_ELEMENTS / x->size) return false;
        x->size *= x->shape[x->rank] = size;
    }
    return (x->data = malloc(x->size * sizeof(float))) != NULL;
}

static bool load(const char *tensor, Tensor *x) { return allocate(tensor, x) && read_data(member(tensor, "data"), x); }

static void answer(const char *request) {
    const char *id = member(request, "id"), *test = member(request, "case");
    const char *inputs = member(test, "inputs"), *output = item(member(test, "outputs"), 0);
    Tensor a = {0}, b = {0}, y = {0};

    printf("{\"id\": %lld, ", id ? atoll(id) : 0);
    if (!is(member(request, "do"), "execute") || !is(member(test, "op"), "Addition")) {
        puts("\"status\": \"unsupported\"}");
    } else if (!load(item(inputs, 0), &a) || !load(item(inputs, 1), &b) || !allocate(output, &y) || !fits(&a, &b, &y)) {
        puts("\"status\": \"reject\", \"message\": \"it takes two Float32 tensors that broadcast to the output\"}");
    } else {
        add(&a, &b, &y);
        printf("\"status\": \"ok\", \"outputs\": [{\"dtype\": \"Float32\", \"shape\": [");
        for (size_t axis = 0; axis < y.rank; axis++) printf("%s%zu", axis ? ", " : "", y.shape[axis]);
        printf("], \"data\": \"");
        print_data(&y);
        puts("\"}]}");
    }
    free(a.data);
    free(b.data);
    free(y.data);
}

int main(void) {
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);  // Each message must be flushed.
    puts("{\"protocol\": 1, \"name\": \"adder\", \"version\": \"1.0\", \"suites\": [\"execute\"],"
         " \"ops\": [\"Addition\"], \"dtypes\": [\"Float32\"]}");
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) answer(after_space(line));
    free(line);
    return 0;
}
