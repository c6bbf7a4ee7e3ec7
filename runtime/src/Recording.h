// Recording.h: recording calls, and making a CUDA graph of them.
#ifndef TILEC_RUNTIME_RECORDING_H
#define TILEC_RUNTIME_RECORDING_H

#include "Dispatch.h"

typedef struct {
  TilecCuAddress address;
  size_t bytes;
  uint8_t byte;
} Fill;

// A fill, or a launch with the slots that its arguments bound.
typedef struct Recorded {
  struct Recorded *next;
  const Kernel *kernel; // Null for a fill.
  const Instance *instance;
  const Variant *variant;
  bool isEmpty;
  Fill fill;
  uint64_t scratchBytes, scratchOffset;
  int64_t slots[];
} Recorded;

static inline size_t boundSlotBytes(const Kernel *kernel) {
  return (kernel->firstDimensionSlot + kernel->info.dimensionCount) *
         sizeof(int64_t);
}

// Memory that the recording will own, which calls take in turn. To findTasks it
// is like any other, so a call that comes round to another's bytes waits for
// it.
typedef struct {
  uint64_t next, used, largest;
} Ring;

// Until the recording has its memory, temporaries have addresses from here on,
// where no GPU has any.
#define TEMPORARY_BASE ((uint64_t)1 << 62)

// A recording that has not ended.
typedef struct Recorder {
  struct Recorder *next; // On another stream, by the same thread.
  TilecStream stream;
  Scope scope;
  Region region;
  Recorded *calls, **end;
  size_t callCount;
  Ring scratch, temporaries;
  bool isChain; // Each call will wait for the last, so they share all memory.
} Recorder;

// Between these two, the thread's calls on the stream go to the recorder. The
// second gives that recorder, or null; its region is the caller's to free.
void openRecorder(Recorder *recorder, TilecStream stream, const Scope *scope)
    PRIVATE(openRecorder);
Recorder *closeRecorder(TilecStream stream) PRIVATE(closeRecorder);

// One allocation holds the scratch memory, then the temporaries.
static inline uint64_t ringBytes(const Recorder *recorder) {
  return recorder->scratch.used + recorder->temporaries.used;
}

// This thread's recorder on the stream, or null.
Recorder *recorderOn(TilecStream stream) PRIVATE(recorderOn);

COLD TilecStatus failForRecording(const char *function)
    PRIVATE(failForRecording);

#define REFUSE_IF_RECORDING(stream)                                            \
  do {                                                                         \
    if (recorderOn(stream))                                                    \
      return failForRecording(__func__);                                       \
  } while (0)

TilecStatus recordLaunch(Recorder *recorder, Dispatch *d) PRIVATE(recordLaunch);
TilecStatus recordFill(Recorder *recorder, Fill fill) PRIVATE(recordFill);

// Memory for views that the next calls share, which is theirs until the next
// request. Its address is good only as an argument of a recorded launch.
TilecStatus recordTemporary(Recorder *recorder, uint64_t bytes,
                            TilecCuAddress *address) PRIVATE(recordTemporary);

// Takes back the calls made since `earlier` was copied from the recorder.
void rewindRecorder(Recorder *recorder, const Recorder *earlier)
    PRIVATE(rewindRecorder);

struct TilecRecording {
  Scope scope;
  Region region;
  TilecTask *tasks;
  size_t taskCount;
  TilecCuAddress scratch;
  TilecCuGraphExec exec;
};

// Makes a CUDA graph of a chain, whose rings are at `memory`.
TilecStatus instantiateChain(Recorder *recorder, TilecCuAddress memory,
                             TilecCuGraphExec *exec) PRIVATE(instantiateChain);

// Fills the recording's tasks. `*order` lists their positions so that each
// follows those that it waits for; it lives in the recorder's region.
TilecStatus findTasks(Recorder *recorder, TilecRecording *recording,
                      const uint32_t **order) PRIVATE(findTasks);

// Makes the recording's `exec` from its tasks.
TilecStatus instantiate(Recorder *recorder, TilecRecording *recording,
                        const uint32_t *order) PRIVATE(instantiate);

#endif
