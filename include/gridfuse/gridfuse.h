/* gridfuse: compiles NumPy-style programs into fused kernels for CPUs and NVIDIA GPUs.
 *
 * Every function may be called from any thread. One that returns a status gives 0 on success, and
 * otherwise leaves a message in gridfuse_last_error() and nothing for the caller to release. Every
 * options struct may be NULL, and all zeros means the defaults. */
#ifndef GRIDFUSE_GRIDFUSE_H
#define GRIDFUSE_GRIDFUSE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRIDFUSE_API __attribute__((visibility("default")))
#define GRIDFUSE_MAX_RANK 32

/* Errors */

typedef enum gridfuse_status {
  GRIDFUSE_OK,
  GRIDFUSE_COMPILE_ERROR, /* the program is wrong */
  GRIDFUSE_CALL_ERROR,    /* the arguments or their contents are wrong */
  GRIDFUSE_FILE_ERROR,    /* a file cannot be read or written */
  GRIDFUSE_DEVICE_ERROR,  /* no such device, or its driver failed */
  GRIDFUSE_MEMORY_ERROR,  /* out of host or device memory */
  GRIDFUSE_INTERRUPTED,   /* a callback asked to stop */
  GRIDFUSE_INTERNAL_ERROR /* a fault in gridfuse */
} gridfuse_status;

/* The message of this thread's last failure, valid until its next. */
GRIDFUSE_API const char* gridfuse_last_error(void);

/* Values */

typedef enum gridfuse_type {
  GRIDFUSE_BOOL,
  GRIDFUSE_I8,
  GRIDFUSE_I16,
  GRIDFUSE_I32,
  GRIDFUSE_I64,
  GRIDFUSE_U8,
  GRIDFUSE_U16,
  GRIDFUSE_U32,
  GRIDFUSE_U64,
  GRIDFUSE_F16,
  GRIDFUSE_BF16,
  GRIDFUSE_F32,
  GRIDFUSE_F64,
  GRIDFUSE_C64, /* a pair of F32, the real part first, aligned as F32 is */
  GRIDFUSE_C128
} gridfuse_type;

/* As in "f32"; NULL if there is no such type. */
GRIDFUSE_API const char* gridfuse_type_name(gridfuse_type type);
GRIDFUSE_API size_t gridfuse_type_bytes(gridfuse_type type);

typedef enum gridfuse_device_kind { GRIDFUSE_CPU, GRIDFUSE_CUDA } gridfuse_device_kind;

typedef struct gridfuse_device {
  gridfuse_device_kind kind;
  int index;
} gridfuse_device;

/* A CUstream or cudaStream_t. NULL is CUDA's legacy default stream. Ignored on a CPU. */
typedef void* gridfuse_stream;

typedef enum gridfuse_kind {
  GRIDFUSE_NONE,
  GRIDFUSE_ARRAY,
  GRIDFUSE_NUMBER,
  GRIDFUSE_STRING,
  GRIDFUSE_TUPLE,
  GRIDFUSE_LIST
} gridfuse_kind;

enum {
  GRIDFUSE_READ_ONLY = 1, /* a call that would assign into this array fails */
  GRIDFUSE_UNKNOWN = 2    /* to gridfuse_emit and gridfuse_explain: a number of any value */
};

/* Keeps alive all that a value points to. */
typedef struct gridfuse_owner {
  void (*release)(struct gridfuse_owner* self);
} gridfuse_owner;

/* An argument or a result. Fields that its kind does not use are ignored. */
typedef struct gridfuse_value {
  gridfuse_kind kind;
  gridfuse_type type; /* of an array's elements; BOOL, I64, F64 or C128 for a number */
  int rank;
  unsigned flags;
  gridfuse_device device;
  void* data; /* the element whose indexes are all 0 */
  const int64_t* shape;
  const int64_t* strides; /* in elements, of any sign; NULL for row-major. Never NULL in results. */
  union {
    int64_t integer; /* also a bool */
    double real;
    const char* text; /* UTF-8 */
    const struct gridfuse_value* items;
  } as;
  size_t count;          /* of items, or of bytes of text; see also gridfuse_complex */
  const char* keyword;   /* of an argument that is passed by name, else NULL */
  void* handle;          /* the caller's own, for gridfuse_callbacks.allocate_result to set */
  gridfuse_owner* owner; /* set in values that the library gives */
} gridfuse_value;

/* Frees all that a value and its items own, if anything, and makes it None. GPU memory is
 * freed in the order of the stream that it was made on, which must still exist. */
GRIDFUSE_API void gridfuse_release(gridfuse_value* value);

/* Takes one item out of a tuple or list that the library gave, as a value that is released by
 * itself. Its place in the tuple becomes None. */
GRIDFUSE_API gridfuse_value gridfuse_take_item(gridfuse_value* sequence, size_t index);

static inline gridfuse_device gridfuse_cpu(void) {
  gridfuse_device device = {GRIDFUSE_CPU, 0};
  return device;
}

static inline gridfuse_device gridfuse_cuda(int index) {
  gridfuse_device device = {GRIDFUSE_CUDA, index};
  return device;
}

/* None of these copies what it points to. */

static inline gridfuse_value gridfuse_none(void) {
  gridfuse_value value;
  memset(&value, 0, sizeof value);
  return value;
}

static inline gridfuse_value gridfuse_array(void* data, gridfuse_type type, int rank,
                                            const int64_t* shape, const int64_t* strides,
                                            gridfuse_device device) {
  gridfuse_value value = gridfuse_none();
  value.kind = GRIDFUSE_ARRAY;
  value.type = type;
  value.rank = rank;
  value.device = device;
  value.data = data;
  value.shape = shape;
  value.strides = strides;
  return value;
}

static inline gridfuse_value gridfuse_int(int64_t number) {
  gridfuse_value value = gridfuse_none();
  value.kind = GRIDFUSE_NUMBER;
  value.type = GRIDFUSE_I64;
  value.as.integer = number;
  return value;
}

static inline gridfuse_value gridfuse_bool(int truth) {
  gridfuse_value value = gridfuse_int(truth != 0);
  value.type = GRIDFUSE_BOOL;
  return value;
}

static inline gridfuse_value gridfuse_float(double number) {
  gridfuse_value value = gridfuse_int(0);
  value.type = GRIDFUSE_F64;
  value.as.real = number;
  return value;
}

/* `count` holds the bits of the imaginary part. */
static inline gridfuse_value gridfuse_complex(double real, double imaginary) {
  gridfuse_value value = gridfuse_float(real);
  value.type = GRIDFUSE_C128;
  memcpy(&value.count, &imaginary, sizeof imaginary);
  return value;
}

static inline gridfuse_value gridfuse_string(const char* text) {
  gridfuse_value value = gridfuse_none();
  value.kind = GRIDFUSE_STRING;
  value.as.text = text;
  value.count = strlen(text);
  return value;
}

static inline gridfuse_value gridfuse_tuple(const gridfuse_value* items, size_t count) {
  gridfuse_value value = gridfuse_none();
  value.kind = GRIDFUSE_TUPLE;
  value.as.items = items;
  value.count = count;
  return value;
}

static inline gridfuse_value gridfuse_list(const gridfuse_value* items, size_t count) {
  gridfuse_value value = gridfuse_tuple(items, count);
  value.kind = GRIDFUSE_LIST;
  return value;
}

static inline gridfuse_value gridfuse_keyword(const char* name, gridfuse_value value) {
  value.keyword = name;
  return value;
}

/* Programs */

typedef struct gridfuse_program gridfuse_program;
typedef struct gridfuse_function gridfuse_function; /* lives as long as its program */

typedef struct gridfuse_load_options {
  /* Where calls run. NULL: where their arrays are. "cpu", "cuda:N". "cuda": the arrays' GPU, else
   * the first. "auto": the same if a GPU works, else the CPU. "interpreter": the slow reference.
   * Host arrays are copied to a GPU and back; results are on the host unless an argument is not. */
  const char* device;
  /* For gridfuse_emit and gridfuse_explain, a machine that need not be here: "sm_90", "x86-64",
   * "x86-64-v3" or "x86-64-v4". */
  const char* arch;
  /* Only for gridfuse_load_text. */
  const char* name;   /* the file's name in errors */
  const char* folder; /* where imports are read from; with none they are refused */
  int first_line;     /* the number of the text's first line */
} gridfuse_load_options;

/* These take source text or a package. libgridfuse_runtime takes only packages. */
GRIDFUSE_API gridfuse_status gridfuse_load(const char* path, gridfuse_program** program);
GRIDFUSE_API gridfuse_status gridfuse_load_with(const char* path,
                                                const gridfuse_load_options* options,
                                                gridfuse_program** program);
GRIDFUSE_API gridfuse_status gridfuse_load_text(const char* text, size_t length,
                                                const gridfuse_load_options* options,
                                                gridfuse_program** program);
/* No call of its functions may be in progress. Their results stay valid. */
GRIDFUSE_API void gridfuse_unload(gridfuse_program* program);

typedef struct gridfuse_source {
  const char* name;
  const char* text;
  int first_line;
} gridfuse_source;

GRIDFUSE_API gridfuse_source gridfuse_program_source(const gridfuse_program* program);
/* The file's own functions, in order. NULL past the end. */
GRIDFUSE_API size_t gridfuse_function_count(const gridfuse_program* program);
GRIDFUSE_API gridfuse_function* gridfuse_function_at(const gridfuse_program* program, size_t index);
/* A NULL name finds the file's last function. */
GRIDFUSE_API gridfuse_status gridfuse_find(const gridfuse_program* program, const char* name,
                                           gridfuse_function** function);

typedef struct gridfuse_parameter {
  const char* name;
  int has_default;
  gridfuse_kind kind; /* from its annotation: ARRAY or NUMBER, or else NONE; TUPLE for *args */
  gridfuse_type type;
  int rank;                 /* -1 if the annotation gives no sizes */
  const char* const* sizes; /* each a decimal constant, a name, or "" for anything else */
} gridfuse_parameter;

typedef struct gridfuse_entry {
  const char* name;
  const char* docstring;
  const gridfuse_parameter* parameters;
  size_t parameter_count;
} gridfuse_entry;

GRIDFUSE_API const gridfuse_entry* gridfuse_describe(const gridfuse_function* function);

/* Calls */

/* Any may be NULL. All run on the calling thread, and may call gridfuse themselves. */
typedef struct gridfuse_callbacks {
  void* context;
  /* Makes the memory of the index-th array of the results. `array` has its type, device, shape and
   * dense strides. This sets `data`, and `handle` if it likes, and returns 0. The memory stays the
   * caller's, even if the call fails. */
  int (*allocate_result)(void* context, size_t index, gridfuse_value* array);
  /* GPU memory for intermediates, aligned to 256 and usable in the order of the call's stream; NULL
   * if there is none. The call frees each block before it returns. Give both or neither. */
  void* (*allocate_scratch)(void* context, gridfuse_device device, size_t bytes);
  void (*free_scratch)(void* context, void* block);
  /* Runs before anything that may take more than a few microseconds, at least once since the last
   * other callback. A binding gives up its interpreter's lock here. */
  void (*before_blocking)(void* context);
  /* Runs about every 50 ms in a long loop, with the outermost loop's progress; `total` is 0 if it
   * is not known. Anything but 0 stops the call with GRIDFUSE_INTERRUPTED. */
  int (*progress)(void* context, int64_t done, int64_t total);
} gridfuse_callbacks;

typedef struct gridfuse_call_options {
  gridfuse_stream stream;
  /* Arrays to write the results into, of the right types and shapes, with any strides. They may
   * overlap the arguments. Tuples and lists are flattened; None leaves that result to the library.
   */
  const gridfuse_value* out;
  size_t out_count;
  /* One flag for each array among the arguments, depth first: whether the call assigns into it. */
  unsigned char* written;
  /* Leaves the results of a GPU call there, even if no argument is. */
  int keep_on_device;
  const gridfuse_callbacks* callbacks;
} gridfuse_call_options;

/* Compiles if it must, and runs. With a `result_count` of 1, results[0] becomes the returned value,
 * however it nests. More unpack a tuple or list, as `a, b = f()` does, and 0 drops the value. A
 * returned number is an array of rank 0. `results` need not be initialised; release each of them.
 *
 * GPU work is queued on the stream. The call waits for it only to copy to the host, to test a
 * run-time condition or to report an index that could not be proved. */
GRIDFUSE_API gridfuse_status gridfuse_call(gridfuse_function* function,
                                           const gridfuse_value* arguments, size_t argument_count,
                                           gridfuse_value* results, size_t result_count,
                                           const gridfuse_call_options* options);

/* What gridfuse_call would give and set in `written`, with no data; the strides are those that it
 * writes with no copy. Compiles if it must, but runs nothing and reads no array's data. */
GRIDFUSE_API gridfuse_status gridfuse_result_shapes(gridfuse_function* function,
                                                    const gridfuse_value* arguments,
                                                    size_t argument_count, gridfuse_value* results,
                                                    size_t result_count,
                                                    const gridfuse_call_options* options);

/* The function's backward pass. It takes the same arguments and then one more, even after keywords:
 * a tuple with a seed for each array of the results, of its type and shape, or None. It returns a
 * tuple with the gradient by each of `arrays`, which are positions among the arrays of the
 * arguments, depth first. It assigns into no argument, and has a backward pass itself. */
GRIDFUSE_API gridfuse_status gridfuse_backward(gridfuse_function* function, const size_t* arrays,
                                               size_t array_count, gridfuse_function** backward);

/* Arrays in chunks */

/* Plans a call on arrays that are in chunks, as stages with a task for each chunk, and gives the
 * plan as JSON, to be released; docs/partition.md describes it. It reads no data. `chunks` is JSON
 * too: for each array among the arguments, depth first, and each of its axes, the lengths of the
 * chunks, as in "[[[64, 36], [100]]]". */
GRIDFUSE_API gridfuse_status gridfuse_partition(gridfuse_function* function,
                                                const gridfuse_value* arguments,
                                                size_t argument_count, const char* chunks,
                                                gridfuse_value* output);
/* The function that a stage's tasks call, by its `name` in the plan. Any process that has the same
 * program and the same version of gridfuse can ask for it. */
GRIDFUSE_API gridfuse_status gridfuse_stage(gridfuse_function* function, const char* name,
                                            gridfuse_function** stage);

/* Looking inside
 *
 * gridfuse_emit and gridfuse_explain give a string, to be released. They read no data, so `data`
 * may be NULL, a size may be -1 for "any", and an annotated parameter needs no argument. */

/* `stage` is "ast", "ir", "fused", "kernels", "plan", "llvm", "ptx", "asm" or "package". */
GRIDFUSE_API gridfuse_status gridfuse_emit(gridfuse_function* function,
                                           const gridfuse_value* arguments, size_t argument_count,
                                           const char* stage, gridfuse_value* output);
/* `format` is "text", "json" or "dot". */
GRIDFUSE_API gridfuse_status gridfuse_explain(gridfuse_function* function,
                                              const gridfuse_value* arguments,
                                              size_t argument_count, const char* format,
                                              gridfuse_value* output);

typedef struct gridfuse_kernel_profile {
  const char* name;
  const char* schedule;
  const int* lines;
  size_t line_count;
  int64_t launches;
  double seconds; /* on the device, over all its launches */
  int64_t bytes;  /* the least that they must move to and from memory */
} gridfuse_kernel_profile;

typedef struct gridfuse_launch_profile {
  size_t kernel;
  double start; /* in seconds after the first launch began */
  double seconds;
} gridfuse_launch_profile;

typedef struct gridfuse_profile {
  gridfuse_device device;
  double compile_seconds; /* compiling or reading the disk cache; 0 in a warm call */
  double run_seconds;     /* the rest, until the device was done */
  int64_t scratch_bytes;
  const gridfuse_kernel_profile* kernels; /* those that ran */
  size_t kernel_count;
  const gridfuse_launch_profile* launches; /* the first 100,000 */
  size_t launch_count;
} gridfuse_profile;

/* A call that times each launch, waits for the device and drops its results. */
GRIDFUSE_API gridfuse_status gridfuse_profile_call(gridfuse_function* function,
                                                   const gridfuse_value* arguments,
                                                   size_t argument_count,
                                                   const gridfuse_call_options* options,
                                                   const gridfuse_profile** profile);
GRIDFUSE_API void gridfuse_release_profile(const gridfuse_profile* profile);

/* Times compiling, a first call, warm calls and each kernel, and assigns into no argument. Gives a
 * tuple of three strings, to be released: the report as text, the same as JSON, and a timeline that
 * Perfetto opens. Of the options, only the stream and the progress callback are used. */
GRIDFUSE_API gridfuse_status gridfuse_bench(const gridfuse_program* program,
                                            gridfuse_function* function,
                                            const gridfuse_value* arguments, size_t argument_count,
                                            const gridfuse_call_options* options,
                                            gridfuse_value* output);

typedef struct gridfuse_counters {
  int64_t compiles;      /* code generated, not found in a cache */
  int64_t launches;      /* kernels run */
  int64_t scratch_bytes; /* memory for intermediates in the last call */
} gridfuse_counters;

GRIDFUSE_API gridfuse_counters gridfuse_stats(void);
GRIDFUSE_API const char* gridfuse_version(void);
/* Lines that give the version, the devices and the cache, as a string to be released. */
GRIDFUSE_API gridfuse_status gridfuse_info(gridfuse_value* output);

/* Devices and memory */

/* `name` is as in gridfuse_load_options. Fails if that device does not work. */
GRIDFUSE_API gridfuse_status gridfuse_find_device(const char* name, gridfuse_device* device);
/* Bytes read and written each second by a large copy. Measured once, in a fraction of a second. */
GRIDFUSE_API gridfuse_status gridfuse_bandwidth(gridfuse_device device, double* bytes_per_second);

GRIDFUSE_API gridfuse_status gridfuse_create_stream(gridfuse_device device,
                                                    gridfuse_stream* stream);
GRIDFUSE_API gridfuse_status gridfuse_destroy_stream(gridfuse_device device,
                                                     gridfuse_stream stream);
/* Waits until the stream's work is done. */
GRIDFUSE_API gridfuse_status gridfuse_synchronize(gridfuse_device device, gridfuse_stream stream);
/* Makes later work on `stream` follow the work that is now on `earlier`. Does not wait. */
GRIDFUSE_API gridfuse_status gridfuse_order_streams(gridfuse_device device, gridfuse_stream stream,
                                                    gridfuse_stream earlier);

/* A row-major array whose elements are not set, to be released. */
GRIDFUSE_API gridfuse_status gridfuse_allocate(gridfuse_type type, int rank, const int64_t* shape,
                                               gridfuse_device device, gridfuse_stream stream,
                                               gridfuse_value* array);
/* Between arrays of one type and shape, with any strides, on one device or to or from the host.
 * Only a copy within a GPU may still be running when this returns. */
GRIDFUSE_API gridfuse_status gridfuse_copy(const gridfuse_value* to, const gridfuse_value* from,
                                           gridfuse_stream stream);
/* A copy of a value, to be released, with all its arrays on `device`, dense and in their own stride
 * order. */
GRIDFUSE_API gridfuse_status gridfuse_clone(const gridfuse_value* value, gridfuse_device device,
                                            gridfuse_stream stream, gridfuse_value* clone);

/* Reads a host array, to be released, from a .npy file, or the one named `key` from a .npz file.
 * With a NULL key, a .npz file gives a tuple of all its arrays, each named by its `keyword`. */
GRIDFUSE_API gridfuse_status gridfuse_read(const char* path, const char* key,
                                           gridfuse_value* value);

/* DLPack
 *
 * On success these move ownership: a tensor's deleter runs when the array is released, and an array
 * becomes None and is released by the tensor's deleter. An array that owns nothing gives a tensor
 * that borrows its data. Streams are for the caller to order. */

struct DLManagedTensor;
struct DLManagedTensorVersioned;

GRIDFUSE_API gridfuse_status gridfuse_from_dlpack(struct DLManagedTensorVersioned* tensor,
                                                  gridfuse_value* array);
GRIDFUSE_API gridfuse_status gridfuse_to_dlpack(gridfuse_value* array,
                                                struct DLManagedTensorVersioned** tensor);
/* The same for DLPack before 1.0, which cannot say that an array is read-only. */
GRIDFUSE_API gridfuse_status gridfuse_from_legacy_dlpack(struct DLManagedTensor* tensor,
                                                         gridfuse_value* array);
GRIDFUSE_API gridfuse_status gridfuse_to_legacy_dlpack(gridfuse_value* array,
                                                       struct DLManagedTensor** tensor);

#ifdef __cplusplus
}
#endif

#endif
