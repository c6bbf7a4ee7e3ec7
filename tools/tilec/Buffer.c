#include "Buffer.h"

#include "Parallel.h"
#include "Report.h"
#include "tilec/Support/Bits.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A multiple of the device's alignment, so that only --offset misaligns.
enum { GuardBytes = 4096 };

HostType hostTypeOf(TilecType type) {
  static const FloatFormat formats[] = {
      [TILEC_F16] = FormatF16,     [TILEC_BF16] = FormatBf16,
      [TILEC_F32] = FormatF32,     [TILEC_F64] = FormatF64,
      [TILEC_F8E4M3] = FormatE4m3, [TILEC_F8E5M2] = FormatE5m2};
  if (type >= TILEC_F16)
    return hostFloatType(formats[type]);
  HostKind kind = type == TILEC_BOOL ? HostBool
                  : type < TILEC_U8  ? HostSigned
                                     : HostUnsigned;
  return (HostType){kind, (int)tilecTypeBytes(type)};
}

const char *sizesText(Arena *arena, int rank, const int64_t *sizes) {
  Text text = {0};
  textFormat(&text, "[");
  for (int axis = 0; axis < rank; axis++)
    textFormat(&text, "%s%lld", axis ? ", " : "", (long long)sizes[axis]);
  textFormat(&text, "]");
  return textToArena(&text, arena);
}

const char *elementText(Arena *arena, const Buffer *buffer, int64_t index) {
  int64_t coordinates[TILEC_MAX_RANK];
  for (int axis = buffer->view.rank - 1; axis >= 0; axis--) {
    coordinates[axis] = index % buffer->view.sizes[axis];
    index /= buffer->view.sizes[axis];
  }
  return arenaFormat(arena, "%s%s", buffer->name,
                     sizesText(arena, buffer->view.rank, coordinates));
}

// Returns false if a size does not fit 63 bits.
static bool layOut(Buffer *b) {
  TilecView *view = &b->view;
  int64_t stride = 1, span = 1, start, bytes;
  b->count = 1;
  for (int axis = view->rank - 1; axis >= 0; axis--) {
    int64_t size = maxInt(view->sizes[axis], 1);
    view->strides[axis] = stride;
    if (__builtin_mul_overflow(stride, size, &stride) ||
        __builtin_add_overflow(stride, b->pad, &stride))
      return false;
    span += (size - 1) * view->strides[axis];
    b->count *= view->sizes[axis];
  }
  b->rowLength = view->sizes[view->rank - 1];
  b->rowCount = b->count ? b->count / b->rowLength : 0;
  b->span = b->count ? span : 0;
  int64_t guard = b->isGuarded ? GuardBytes / b->type.bytes : 0;
  if (__builtin_add_overflow(guard, b->offset, &start) ||
      __builtin_add_overflow(start, b->span, &bytes) ||
      __builtin_add_overflow(bytes, guard, &bytes) ||
      __builtin_mul_overflow(bytes, b->type.bytes, &bytes))
    return false;
  b->start = start * b->type.bytes;
  b->bytes = bytes;
  return true;
}

// The system may promise more memory than it has, and then kill the process.
static void *allocate(const Buffer *b, size_t bytes) {
  size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  void *memory = bytes < physical / 2 ? calloc(bytes + 1, 1) : NULL;
  if (!memory)
    reportError("there is not enough memory for the %zu bytes of '%s'", bytes,
                b->name);
  return memory;
}

// In floats of 16 bits and more, the marker is a NaN that no arithmetic makes.
static void fillWithMarker(Buffer *b, int serial) {
  uint64_t marker = ~(uint64_t)0x3f | (uint64_t)(serial % 63);
  unsigned char *memory = b->memory[Initial];
  memcpy(memory, &marker, b->type.bytes);
  for (size_t done = b->type.bytes; done < b->bytes; done *= 2)
    memcpy(memory + done, memory, minInt(done, b->bytes - done));
}

bool measureBuffer(Buffer *buffer) {
  return layOut(buffer) ||
         reportError("'%s' would take more than 2^63 bytes", buffer->name);
}

bool placeBuffer(Buffer *buffer, int serial) {
  if (!measureBuffer(buffer) ||
      !(buffer->memory[Initial] = allocate(buffer, buffer->bytes)))
    return false;
  if (!buffer->isGuarded)
    return true;
  fillWithMarker(buffer, serial);
  for (int64_t row = 0; row < buffer->rowCount; row++)
    memset(bufferRow(buffer, Initial, row), 0,
           buffer->rowLength * buffer->type.bytes);
  return true;
}

void freeBuffer(Buffer *buffer) {
  for (int i = 0; i < SnapshotCount; i++)
    free(buffer->memory[i]);
}

bool copyInitial(Buffer *buffer, Snapshot snapshot) {
  free(buffer->memory[snapshot]);
  void *copy = buffer->memory[snapshot] = allocate(buffer, buffer->bytes);
  return copy && memcpy(copy, buffer->memory[Initial], buffer->bytes);
}

static size_t rowStart(const Buffer *buffer, int64_t row) {
  int64_t element = 0;
  for (int axis = buffer->view.rank - 2; axis >= 0; axis--) {
    element += row % buffer->view.sizes[axis] * buffer->view.strides[axis];
    row /= buffer->view.sizes[axis];
  }
  return buffer->start + element * buffer->type.bytes;
}

unsigned char *bufferRow(const Buffer *buffer, Snapshot snapshot, int64_t row) {
  return buffer->memory[snapshot] + rowStart(buffer, row);
}

HostValue bufferElement(const Buffer *buffer, Snapshot snapshot,
                        int64_t index) {
  return hostLoad(buffer->type,
                  bufferRow(buffer, snapshot, index / buffer->rowLength) +
                      index % buffer->rowLength * buffer->type.bytes);
}

// SplitMix64, whose state only counts, so that a thread can start anywhere.
static const uint64_t randomStep = 0x9e3779b97f4a7c15;

static uint64_t nextRandom(uint64_t *state) {
  uint64_t bits = *state += randomStep;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

static HostValue randomValue(HostKind kind, uint64_t bits) {
  if (kind != HostFloat)
    return (HostValue){kind, .integer = kind == HostBool ? bits & 1 : bits};
  // The Box-Muller transform of two uniform numbers.
  double radius = sqrt(-2 * log(((double)(bits >> 32) + 0.5) * 0x1p-32));
  return hostReal(radius * cos(2 * M_PI * (uint32_t)bits * 0x1p-32));
}

typedef struct {
  const Buffer *buffer;
  uint64_t state;
} RandomFill;

static void fillRange(void *data, int64_t from, int64_t to) {
  const RandomFill *fill = data;
  const Buffer *b = fill->buffer;
  uint64_t state = fill->state + (uint64_t)from * randomStep;
  while (from < to) {
    unsigned char *row = bufferRow(b, Initial, from / b->rowLength);
    for (int64_t i = from % b->rowLength; i < b->rowLength && from < to;
         i++, from++)
      hostStore(b->type, row + i * b->type.bytes,
                randomValue(b->type.kind, nextRandom(&state)));
  }
}

void fillRandom(Buffer *buffer, uint64_t seed) {
  // The name picks the random sequence, so other parameters do not disturb it.
  uint64_t state = seed;
  for (const char *c = buffer->name; *c; c++)
    state = nextRandom(&state) + *c;
  inParallel(buffer->count, fillRange,
             &(RandomFill){buffer, nextRandom(&state)});
}

void scatterRows(Buffer *buffer, Snapshot snapshot, const void *dense) {
  size_t bytes = buffer->rowLength * buffer->type.bytes;
  for (int64_t row = 0; row < buffer->rowCount; row++)
    memcpy(bufferRow(buffer, snapshot, row), (const char *)dense + row * bytes,
           bytes);
}

void gatherRows(const Buffer *buffer, Snapshot snapshot, void *dense) {
  size_t bytes = buffer->rowLength * buffer->type.bytes;
  for (int64_t row = 0; row < buffer->rowCount; row++)
    memcpy((char *)dense + row * bytes, bufferRow(buffer, snapshot, row),
           bytes);
}

void *allocateDense(const Buffer *buffer) {
  return allocate(buffer, buffer->count * buffer->type.bytes);
}

bool isUnchanged(const Buffer *buffer, Snapshot snapshot) {
  return memcmp(buffer->memory[Initial], buffer->memory[snapshot],
                buffer->bytes) == 0;
}

static bool checkRange(const Buffer *b, size_t from, size_t to,
                       const char *verdict) {
  const unsigned char *before = b->memory[Initial], *after = b->memory[Result];
  if (memcmp(before + from, after + from, to - from) == 0)
    return true;
  while (before[from] == after[from])
    from++;
  return reportError("the kernel wrote %s '%s', %lld bytes from its start",
                     verdict, b->name, (long long)from - (long long)b->start);
}

bool checkUntouched(const Buffer *buffer) {
  size_t checked = 0, rowBytes = buffer->rowLength * buffer->type.bytes;
  for (int64_t row = 0; row < buffer->rowCount; row++) {
    size_t start = rowStart(buffer, row);
    if (!checkRange(buffer, checked, start, "outside"))
      return false;
    checked = start + rowBytes;
  }
  return checkRange(buffer, checked, buffer->bytes, "outside") &&
         (buffer->access & TILEC_ACCESS_WRITE ||
          checkRange(buffer, 0, buffer->bytes, "to the input"));
}
