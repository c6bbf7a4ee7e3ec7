// Recent.c: see Recent.h. A call's hash picks a set of memos, which take turns
// to be replaced.
#include "Recent.h"
#include "Replay.h"

#include <string.h>

enum { SETS = 16, WAYS = 8 };

typedef struct Recent {
  _Atomic uint32_t tags[SETS][WAYS];
  _Atomic uint8_t turns[SETS];
  size_t mostWords, spaceOffset, memoBytes;
  char *memos;
} Recent;

static size_t aligned(size_t bytes) {
  return (bytes + MAP_ALIGNMENT - 1) & -(size_t)MAP_ALIGNMENT;
}

// It leaves room for each pointer to come with a matrix.
static size_t keyWords(const Kernel *kernel) {
  size_t words = 0;
  for (size_t i = 0; i < kernel->info.paramCount; i++) {
    const TilecParam *param = &kernel->params[i]->info;
    int rank = param->kind == TILEC_PARAM_POINTER ? 2 : param->rank;
    words += rank ? 2 + 2 * rank : 1;
  }
  return words;
}

static size_t mostArgumentBytes(const TilecModule *module, size_t index) {
  size_t most = 0;
  for (size_t i = 0; i < module->imageCount; i++)
    for (const Variant *v =
             module->images[i].description.kernels[index]->variants;
         v; v = v->next) {
      size_t bytes =
          ARGUMENT_BYTES(v->launches->mapCount, v->launches->argCount);
      most = bytes > most ? bytes : most;
    }
  return most;
}

TilecStatus reserveRecent(TilecModule *module) {
  const Description *description = &module->images->description;
  for (size_t i = 0; i < description->kernelCount; i++) {
    Kernel *kernel = description->kernels[i];
    size_t words = keyWords(kernel);
    if (kernel->recent)
      continue;
    size_t offset = aligned(sizeof(Memo) + (words + 1) * sizeof(uint64_t));
    size_t bytes =
        offset + aligned(kernel->sequence ? sizeof(Replay)
                                          : mostArgumentBytes(module, i));
    Recent *recent = regionAlloc(
        &module->region, sizeof *recent + MAP_ALIGNMENT + bytes * SETS * WAYS);
    if (!recent)
      return FAIL_NO_MEMORY();
    char *rest = (char *)(recent + 1);
    recent->mostWords = words;
    recent->spaceOffset = offset;
    recent->memoBytes = bytes;
    recent->memos = rest + -(uintptr_t)rest % MAP_ALIGNMENT;
    kernel->recent = recent;
  }
  return TILEC_OK;
}

static uint64_t scalarWord(const Param *param, const void *arg) {
  union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
  } value;
  // A copy of fixed size is one instruction.
  switch (param->info.kind == TILEC_PARAM_SCALAR ? param->elementBytes : 8) {
  case 1:
    return memcpy(&value, arg, 1), value.u8;
  case 2:
    return memcpy(&value, arg, 2), value.u16;
  case 4:
    return memcpy(&value, arg, 4), value.u32;
  default:
    return memcpy(&value, arg, 8), value.u64;
  }
}

void makeKey(Key *key, const Kernel *kernel, Arguments args) {
  key->count = 0;
  const Recent *recent = kernel->recent;
  if (!recent || !args.at || args.count != kernel->info.paramCount)
    return;
  uint64_t *word = key->words, *end = word + recent->mostWords, hash = 0;
  for (size_t i = 0; i < args.count; i++) {
    const Param *param = kernel->params[i];
    const void *arg = args.at[i] ? args.at[i] : param->info.defaultValue;
    bool isView = param->info.rank ||
                  (args.isBounded && param->info.kind == TILEC_PARAM_POINTER);
    const TilecView *view = isView ? arg : NULL;
    int rank = view ? view->rank : 0;
    if (!arg || (unsigned)rank > TILEC_MAX_RANK ||
        end - word < 1 + isView + 2 * rank)
      return;
    uint64_t sum = *word++ =
        view ? (uintptr_t)view->data : scalarWord(param, arg);
    if (view)
      *word++ = (uint32_t)view->type | (uint64_t)rank << 32;
    for (int axis = 0; axis < rank; axis++) {
      uint64_t size = *word++ = view->sizes[axis];
      uint64_t stride = *word++ = view->strides[axis];
      sum = 9 * sum + size + (stride << 20);
    }
    hash = (hash ^ hash >> 32 ^ sum) * KEY_MULTIPLIER;
  }
  key->hash = hash;
  key->count = word - key->words;
}

static size_t setOf(const Key *key) { return (key->hash >> 56) % SETS; }
static uint32_t tagOf(const Key *key) {
  return (uint32_t)(key->hash >> 24) | 1;
}

Memo *memoAt(const Kernel *kernel, size_t index) {
  const Recent *recent = kernel->recent;
  return index < (size_t)SETS * WAYS
             ? (Memo *)(recent->memos + index * recent->memoBytes)
             : NULL;
}

static Memo *tryToTake(const Kernel *kernel, size_t set, size_t way) {
  Memo *memo = memoAt(kernel, set * WAYS + way);
  return atomic_exchange_explicit(&memo->isTaken, true, memory_order_acquire)
             ? NULL
             : memo;
}

Memo *takeMemo(const Kernel *kernel, const Key *key) {
  if (!key->count)
    return NULL;
  Recent *recent = kernel->recent;
  size_t set = setOf(key);
  for (size_t way = 0; way < WAYS; way++) {
    Memo *memo;
    if (atomic_load_explicit(&recent->tags[set][way], memory_order_relaxed) !=
            tagOf(key) ||
        !(memo = tryToTake(kernel, set, way)))
      continue;
    if (memo->instance && memo->count == key->count &&
        memcmp(memo->words, key->words, key->count * sizeof *key->words) == 0)
      return memo;
    releaseMemo(memo);
  }
  return NULL;
}

Memo *takeOldestMemo(const Kernel *kernel, const Key *key) {
  if (!key->count)
    return NULL;
  Recent *recent = kernel->recent;
  size_t set = setOf(key);
  size_t way =
      atomic_fetch_add_explicit(&recent->turns[set], 1, memory_order_relaxed) %
      WAYS;
  Memo *memo = tryToTake(kernel, set, way);
  if (!memo)
    return NULL;
  atomic_store_explicit(&recent->tags[set][way], tagOf(key),
                        memory_order_relaxed);
  memo->instance = NULL;
  memo->space = (char *)memo + recent->spaceOffset;
  memo->count = key->count;
  memcpy(memo->words, key->words, key->count * sizeof *key->words);
  return memo;
}
