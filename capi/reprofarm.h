// The C interface of libreprofarm.so, on which the Python package is built. It has two halves:
// operations on the caller's memory, and the engine, which is reprofarm's own decoder.
//
// Each operation gives the same bits on every device; docs/pytorch-arithmetic.md defines them.
//
// Ownership  The library keeps no pointer that it is given. An operation's arrays and scratch
//            memory belong to the caller, and lie in the memory of its device. Arrays are dense and
//            row-major unless strides are given. Scratch memory and packed weights are aligned to
//            256 bytes on a GPU, and to 64 on a CPU.
// Streams    On a GPU, an operation is queued on `stream`, a cudaStream_t of the device's primary
//            context. It neither allocates nor waits, so a CUDA graph can capture it. A CPU ignores
//            `stream`, and finishes before it returns.
// Threads    Any thread may call an operation. An engine belongs to the thread that opened it.
// Failure    A call that fails returns another status than kReprofarmOk, and leaves its outputs
//            unspecified. ReprofarmLastError then says why.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// It rises with every change to this header that breaks a caller.
enum { kReprofarmInterfaceVersion = 1 };

enum ReprofarmStatus {
  kReprofarmOk = 1,
  kReprofarmBadInput = 2,
  kReprofarmNotFound = 3,  // The device or the model does not exist here.
  kReprofarmOutOfMemory = 4,
  kReprofarmNonFinite = 5,  // An engine's logits hold an infinity or a NaN.
  kReprofarmFailed = 6,
};

enum ReprofarmType { kReprofarmF32 = 1, kReprofarmBf16 = 2, kReprofarmF16 = 3 };
enum ReprofarmArithmetic { kReprofarmOrdered = 1, kReprofarmBlock = 2 };

int ReprofarmInterfaceVersion(void);
// The message of this thread's last failed call. It is valid until the next one fails.
const char* ReprofarmLastError(void);

// Devices.

struct ReprofarmDevice;

// `name` is "cuda:N", "cpu", or one CPU back end such as "cpu:scalar". A CPU uses `threads`
// threads. This allocates, so call it before a graph's capture begins.
enum ReprofarmStatus ReprofarmOpenDevice(const char* name, int threads,
                                         struct ReprofarmDevice** device);
void ReprofarmCloseDevice(struct ReprofarmDevice* device);

// Weights. A device multiplies by weights that it has packed into a layout of its own.

// `count` matrices [N,K]: one for a linear layer, or one for each expert.
struct ReprofarmWeights {
  enum ReprofarmArithmetic arithmetic;
  enum ReprofarmType type;  // Of the original elements.
  int64_t count;
  int64_t n;
  int64_t k;
  void* packed;  // ReprofarmPackedBytes of memory.
};

enum ReprofarmStatus ReprofarmPackedBytes(struct ReprofarmDevice* device,
                                          const struct ReprofarmWeights* weights, int64_t* bytes);
// Packs `values` [count,N,K]. `block` rounds them.
enum ReprofarmStatus ReprofarmPack(struct ReprofarmDevice* device, void* stream,
                                   const struct ReprofarmWeights* weights, const void* values);

// These two move packed weights between devices with no loss. Under `ordered`, `values` [count,N,K]
// are the originals, and `scales` is not used. Under `block` they are the rounded integers as FP16,
// and `scales` [count,N] has the scale of each row.
enum ReprofarmStatus ReprofarmExport(struct ReprofarmDevice* device, void* stream,
                                     const struct ReprofarmWeights* weights, void* values,
                                     float* scales);
enum ReprofarmStatus ReprofarmImport(struct ReprofarmDevice* device, void* stream,
                                     const struct ReprofarmWeights* weights, const void* values,
                                     const float* scales);

// Products with packed weights.

// out = x wᵀ + bias, computed in FP32 and rounded once. x and the bias have the weights' type.
struct ReprofarmLinear {
  enum ReprofarmType out_type;
  int64_t rows;
  const void* x;     // [rows,K]
  const void* bias;  // [count,N], or null.
  void* out;         // [rows,N], or with experts [rows,choices,N].
  // With experts, each row of x is multiplied by the matrix of each of its choices.
  const int64_t* experts;  // [rows,choices], or null.
  int64_t choices;         // It is 0 if there are no experts.
};

// It reads only the sizes of `weights` and `linear`.
enum ReprofarmStatus ReprofarmLinearScratchBytes(struct ReprofarmDevice* device,
                                                 const struct ReprofarmWeights* weights,
                                                 const struct ReprofarmLinear* linear,
                                                 int64_t* bytes);
enum ReprofarmStatus ReprofarmApplyLinear(struct ReprofarmDevice* device, void* stream,
                                          const struct ReprofarmWeights* weights,
                                          const struct ReprofarmLinear* linear, void* scratch);

// Attention.

// An array [batch,heads,tokens,head_size]. The strides count elements, and a head is dense.
struct ReprofarmHeads {
  const void* data;
  int64_t batch_stride;
  int64_t head_stride;
  int64_t token_stride;
};

// The keys are first copied to slots, in which each sequence lies with no padding, from a multiple
// of 128 on. A query at position p sees its sequence's positions up to p, or the last `window` of
// them. The library cannot check the contents of `key_of_slot` and `places`.
struct ReprofarmAttention {
  enum ReprofarmArithmetic arithmetic;
  enum ReprofarmType type;  // Of the queries, keys, values and outputs.
  int64_t batch;
  int64_t query_tokens;
  int64_t key_tokens;
  int64_t query_heads;
  int64_t key_heads;  // Divides `query_heads`.
  int64_t head_size;  // Even, and at most 512.
  struct ReprofarmHeads queries;
  struct ReprofarmHeads keys;
  struct ReprofarmHeads values;
  int64_t slots;               // A multiple of 128.
  const int32_t* key_of_slot;  // [slots]: an index into [batch,key_tokens], or -1 for none.
  const int32_t* places;       // [batch,query_tokens,2]: a position, and the slot of position 0.
  int64_t positions;           // Greater than every position.
  int64_t window;              // Or 0 for none.
  float scale;
  float cap;           // The soft cap on scores, or 0 for none.
  const float* sinks;  // [query_heads], or null.
  void* out;           // [batch,query_tokens,query_heads,head_size]
};

enum ReprofarmStatus ReprofarmAttentionScratchBytes(struct ReprofarmDevice* device,
                                                    const struct ReprofarmAttention* attention,
                                                    int64_t* bytes);
enum ReprofarmStatus ReprofarmAttend(struct ReprofarmDevice* device, void* stream,
                                     const struct ReprofarmAttention* attention, void* scratch);

// Operations that are the same in both arithmetics. Each works in FP32 and rounds once.

// out [batch,m,n] = a [batch,m,k] times b [batch,k,n].
struct ReprofarmMatmul {
  int64_t batch;
  int64_t m;
  int64_t n;
  int64_t k;
  const float* a;
  const float* b;
  float* out;
};

enum ReprofarmStatus ReprofarmMultiply(struct ReprofarmDevice* device, void* stream,
                                       const struct ReprofarmMatmul* matmul);

enum ReprofarmFunction {
  kReprofarmExp = 1,
  kReprofarmExpm1,
  kReprofarmLog,
  kReprofarmLog1p,
  kReprofarmLog2,
  kReprofarmSqrt,
  kReprofarmRsqrt,
  kReprofarmSin,
  kReprofarmCos,
  kReprofarmTanh,
  kReprofarmErf,
  kReprofarmSigmoid,
  kReprofarmSilu,
  kReprofarmGelu,
  kReprofarmGeluTanh,
  kReprofarmPow,  // x to the power of `second`.
};

// out[i] = function(x[i]).
struct ReprofarmMap {
  enum ReprofarmFunction function;
  enum ReprofarmType type;
  int64_t count;
  const void* x;
  const void* second;  // For kReprofarmPow alone.
  void* out;
};

enum ReprofarmStatus ReprofarmApplyMap(struct ReprofarmDevice* device, void* stream,
                                       const struct ReprofarmMap* map);

enum ReprofarmRowOperation {
  kReprofarmSum = 1,  // This and the next give one element for each row.
  kReprofarmMean,
  kReprofarmRunningSum,
  kReprofarmSoftmax,
  kReprofarmLogSoftmax,
  // The RMS norms differ in how a normalised element v meets its gain g.
  kReprofarmRmsNorm,            // v * g
  kReprofarmRmsNormRoundFirst,  // v, rounded to the type of x, times g
  kReprofarmRmsNormOnePlus,     // v * (1 + g)
};

struct ReprofarmRows {
  enum ReprofarmRowOperation operation;
  enum ReprofarmType x_type;
  enum ReprofarmType type;  // Of the outputs and the gains.
  int64_t rows;
  int64_t columns;
  const void* x;
  void* out;
  const void* gains;  // [columns], for a norm.
  float epsilon;      // For a norm.
};

enum ReprofarmStatus ReprofarmApplyRows(struct ReprofarmDevice* device, void* stream,
                                        const struct ReprofarmRows* rows);

// RoPE, with the roundings of its separate operators. With h = head_size / 2, element i becomes
// x[i] * cos[i] + y * sin[i], where y is -x[i + h] in a head's first half and x[i - h] in its
// second.
struct ReprofarmRotation {
  enum ReprofarmType type;
  int64_t batch;
  int64_t tokens;
  int64_t heads;
  int64_t head_size;  // Even.
  struct ReprofarmHeads x;
  struct ReprofarmHeads cos;
  struct ReprofarmHeads sin;
  void* out;  // [batch,tokens,heads,head_size]
};

enum ReprofarmStatus ReprofarmRotate(struct ReprofarmDevice* device, void* stream,
                                     const struct ReprofarmRotation* rotation);

// The engine. Its results are those of the commands `reprofarm generate` and `reprofarm score`.
// All its arrays are in the host's memory.

struct ReprofarmEngine;

struct ReprofarmEngineOptions {
  const char* model;       // A folder, a hub name, or "seeded:SHAPE".
  const char* device;      // As for ReprofarmOpenDevice, or a GPU's UUID.
  const char* arithmetic;  // Any name that the commands take.
  uint64_t seed;           // Of a seeded model's weights.
  int64_t threads;         // Of a CPU, or 0 for all cores.
  int64_t memory_limit;    // In bytes, or 0 for none.
  // Null, or a flag that another thread may set to make the running call fail soon. It is the one
  // pointer that the library keeps, so it must outlive the engine.
  const int32_t* stop;
};

// The weights are loaded by the first call that needs them.
enum ReprofarmStatus ReprofarmOpenEngine(const struct ReprofarmEngineOptions* options,
                                         struct ReprofarmEngine** engine);
void ReprofarmCloseEngine(struct ReprofarmEngine* engine);

// The results of these two belong to the engine, and are valid until its next call.
enum ReprofarmStatus ReprofarmEncode(struct ReprofarmEngine* engine, const char* text,
                                     int64_t bytes, const int32_t** tokens, int64_t* count);
enum ReprofarmStatus ReprofarmDecode(struct ReprofarmEngine* engine, const int32_t* tokens,
                                     int64_t count, const char** text, int64_t* bytes);

struct ReprofarmSequences {
  int64_t count;
  const int64_t* lengths;  // [count]
  const int32_t* tokens;   // Those of all sequences, one after the other.
  int64_t batch;           // How many are computed together, or 0 for as many as fit.
  int64_t prefill_chunk;   // The most tokens of a sequence in one pass, or 0 for all.
};

struct ReprofarmGeneration {
  int64_t new_tokens;
  int32_t ignores_eos;
  int32_t uses_cache;
  double temperature;  // 0 is greedy; top_k, top_p and sampling_seed must then be 0, 1 and 0.
  int64_t top_k;
  double top_p;
  uint64_t sampling_seed;
  const int64_t* sample_numbers;  // [count]: which of its independent samples each prompt draws.
  // The outputs. A sequence that ends early leaves the rest of its rows unwritten.
  int64_t* lengths;  // [count]
  int32_t* tokens;   // [count,new_tokens]
  float* logprobs;   // [count,new_tokens], or null if they are not wanted.
  uint8_t* digests;  // [count,32]
};

enum ReprofarmStatus ReprofarmGenerate(struct ReprofarmEngine* engine,
                                       const struct ReprofarmSequences* prompts,
                                       const struct ReprofarmGeneration* generation);
// `logprobs` gets one value for each token after a sequence's first, one sequence after the other.
enum ReprofarmStatus ReprofarmScore(struct ReprofarmEngine* engine,
                                    const struct ReprofarmSequences* sequences, float* logprobs);

#ifdef __cplusplus
}
#endif
