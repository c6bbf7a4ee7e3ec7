// tilec.h: load compiled kernels and launch them. C99 or C++; no CUDA header.
//
// Every function may be called from any thread. None prints or exits.
// On a GPU, a call works in the thread's current CUDA context. With none, it
// uses the stream's, or else device 0's primary context, and leaves none
// current.
//
// Later versions may add values to any enumeration. A structure keeps its size
// for good, unless its comment says that it may grow.
#ifndef TILEC_H
#define TILEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define TILEC_API __attribute__((visibility("default")))
#else
#define TILEC_API
#endif

// C++ would otherwise let an enumeration hold only as many bits as its present
// values need.
#if defined(__cplusplus) && __cplusplus >= 201103L
#define TILEC_OPEN_ENUM : unsigned
#else
#define TILEC_OPEN_ENUM
#endif

#ifdef __cplusplus
extern "C" {
#endif

//===--- Statuses ---------------------------------------------------------===//

typedef enum TILEC_OPEN_ENUM {
  TILEC_OK = 0,
  TILEC_ERROR_ARGUMENT = 1,    // The call breaks a rule; nothing was launched.
  TILEC_ERROR_MODULE = 2,      // The module is cut, corrupt or too new.
  TILEC_ERROR_FILE = 3,        // The file cannot be read.
  TILEC_ERROR_NO_DEVICE = 4,   // No CUDA driver, GPU, CPU code or simulator.
  TILEC_ERROR_UNSUPPORTED = 5, // The module has no code for the device or call.
  TILEC_ERROR_MEMORY = 6,      // Out of host or device memory.
  TILEC_ERROR_DRIVER = 7,      // Any other failure of the driver.
  TILEC_ERROR_COMPILE = 8,     // The compiler library refuses the source.
  TILEC_ERROR_FAULT = 9        // A kernel went wrong on the CPU.
} TilecStatus;

// The cause of this thread's latest failure, kept until its next one. The
// compiler library's are in tilecCompilerMessages.
TILEC_API const char *tilecErrorMessage(void);

//===--- Element types ----------------------------------------------------===//

typedef enum TILEC_OPEN_ENUM {
  TILEC_UNTYPED = 0, // A view that does not say, so its type is not checked.
  TILEC_BOOL = 1,
  TILEC_I8 = 2,
  TILEC_I16 = 3,
  TILEC_I32 = 4,
  TILEC_I64 = 5,
  TILEC_U8 = 6,
  TILEC_U16 = 7,
  TILEC_U32 = 8,
  TILEC_U64 = 9,
  TILEC_F16 = 10,
  TILEC_BF16 = 11,
  TILEC_F32 = 12,
  TILEC_F64 = 13,
  TILEC_F8E4M3 = 14,
  TILEC_F8E5M2 = 15
} TilecType;

// The language's name for the type, and its width: null and 0 for no type.
TILEC_API const char *tilecTypeName(TilecType type);
TILEC_API size_t tilecTypeBytes(TilecType type);

// Write and read one element of a float type in host memory. Storing rounds to
// nearest even, and saturates to the fp8 types. Given another type they do
// nothing and give NaN.
TILEC_API void tilecStoreFloat(TilecType type, void *element, double value);
TILEC_API double tilecLoadFloat(TilecType type, const void *element);

//===--- Views ------------------------------------------------------------===//

#define TILEC_MAX_RANK 5

// Device memory seen as an array. Sizes and strides count elements. The last
// stride is 1; the others are not negative, and 0 only in a view that is read.
typedef struct {
  void *data;
  int32_t rank;
  int32_t type; // A TilecType.
  int64_t sizes[TILEC_MAX_RANK];
  int64_t strides[TILEC_MAX_RANK];
} TilecView;

// A view of any rank; null `strides` make it dense. These helpers never fail:
// misuse gives a view of rank 0, which a launch refuses.
TILEC_API TilecView tilecView(const void *data, int rank, const int64_t *sizes,
                              const int64_t *strides);

// Dense, row-major views.
TILEC_API TilecView tilecView1(const void *data, int64_t size0);
TILEC_API TilecView tilecView2(const void *data, int64_t size0, int64_t size1);
TILEC_API TilecView tilecView3(const void *data, int64_t size0, int64_t size1,
                               int64_t size2);
TILEC_API TilecView tilecView4(const void *data, int64_t size0, int64_t size1,
                               int64_t size2, int64_t size3);

// A matrix whose rows start `rowStride` elements apart.
TILEC_API TilecView tilecViewStrided2(const void *data, int64_t rows,
                                      int64_t columns, int64_t rowStride);

// The same view, with an element type for launches to check.
TILEC_API TilecView tilecViewTyped(TilecView view, TilecType type);

// Parts of a typed view, cut short at its edges: `length` indices from `start`
// along one axis, or a block of the last two axes.
TILEC_API TilecView tilecViewSlice(TilecView view, int axis, int64_t start,
                                   int64_t length);
TILEC_API TilecView tilecViewBlock(TilecView view, int64_t row, int64_t column,
                                   int64_t rows, int64_t columns);

//===--- Modules ----------------------------------------------------------===//

typedef struct TilecModule TilecModule;

// Read a .tmod or a .cubin made by tilec. They need no GPU and keep no
// reference to their input. The caller unloads *module, which is null after a
// failure.
TILEC_API TilecStatus tilecModuleLoad(const void *data, size_t bytes,
                                      TilecModule **module);
TILEC_API TilecStatus tilecModuleLoadFile(const char *path,
                                          TilecModule **module);

// Frees the module in every context. Its launches must have finished, and no
// recording or CUDA graph that holds one may run again. Null is allowed.
TILEC_API void tilecModuleUnload(TilecModule *module);

typedef enum TILEC_OPEN_ENUM {
  TILEC_PARAM_VIEW = 0,
  TILEC_PARAM_POINTER = 1,
  TILEC_PARAM_SCALAR = 2
} TilecParamKind;

typedef enum TILEC_OPEN_ENUM {
  TILEC_ACCESS_NONE = 0,
  TILEC_ACCESS_READ = 1,
  TILEC_ACCESS_WRITE = 2,
  TILEC_ACCESS_READ_WRITE = 3
} TilecAccess;

// The module owns these two structures. Later versions may append fields, so
// hold them by pointer.
typedef struct {
  const char *name;
  TilecParamKind kind;
  TilecType type;
  TilecAccess access;                // Of a view or a pointer.
  int rank;                          // Of a view.
  const char *sizes[TILEC_MAX_RANK]; // Of a view, as text: "M", "N // 2".
  const void *defaultValue;          // Of a scalar, at its own width; or null.
} TilecParam;

typedef struct {
  const char *name;
  size_t paramCount;
  const TilecParam *const *params; // In source order.
  size_t dimensionCount;
  const char *const *dimensions; // The names of its run-time sizes.
  bool isGraph;        // A @graph function, whose launch calls other kernels.
  bool hasRawPointers; // So no launch can check all that it reaches.
} TilecKernel;

// A kernel by position, or null past the last.
TILEC_API size_t tilecModuleKernelCount(const TilecModule *module);
TILEC_API const TilecKernel *tilecModuleKernel(const TilecModule *module,
                                               size_t index);

// A kernel by name. A null name finds a module's only kernel.
TILEC_API TilecStatus tilecModuleFind(const TilecModule *module,
                                      const char *name,
                                      const TilecKernel **kernel);

//===--- Launches ---------------------------------------------------------===//

// The same type as CUstream and cudaStream_t. Null is the default stream.
typedef struct CUstream_st *TilecStream;

// Checks the arguments, picks a variant and queues it on the stream. There is
// one argument for each parameter: args[i] points at a TilecView, at a device
// pointer, or at a scalar of the parameter's type. A null args[i] takes a
// scalar's default. The first launch in a context loads the module there.
TILEC_API TilecStatus tilecLaunch(const TilecKernel *kernel, TilecStream stream,
                                  size_t count, const void *const *args);

// Loads the module now, so that no launch has to.
TILEC_API TilecStatus tilecPreload(const TilecModule *module,
                                   TilecStream stream);

// Names the target and the variant that tilecLaunch would run, and runs
// nothing. That of a @graph function is "graph". The module owns both strings;
// either result may be null.
TILEC_API TilecStatus tilecPickVariant(const TilecKernel *kernel,
                                       TilecStream stream, size_t count,
                                       const void *const *args,
                                       const char **target,
                                       const char **variant);

// The same two, for a caller that knows the array behind each raw pointer. The
// pointer's args[i] points at a TilecView, whose elements are all that the
// kernel reaches through it. They have the parameter's type, and any strides.
// Rank 0 says nothing, and an empty array may be null. Arrays that are disjoint
// may get a faster variant.
TILEC_API TilecStatus tilecLaunchBounded(const TilecKernel *kernel,
                                         TilecStream stream, size_t count,
                                         const void *const *args);
TILEC_API TilecStatus tilecPickVariantBounded(const TilecKernel *kernel,
                                              TilecStream stream, size_t count,
                                              const void *const *args,
                                              const char **target,
                                              const char **variant);

// For generated code: a .tmod in static memory, read on first use and kept.
typedef struct {
  const void *data;
  size_t bytes;
  TilecModule *module; // Starts null; the runtime's alone.
} TilecEmbedded;

TILEC_API TilecStatus tilecEmbeddedModule(TilecEmbedded *embedded,
                                          const TilecModule **module);

// The same, for one that holds CPU code. A static link then includes that
// device.
TILEC_API TilecStatus tilecEmbeddedCpuModule(TilecEmbedded *embedded,
                                             const TilecModule **module);

//===--- Recordings -------------------------------------------------------===//

// Calls that were recorded from a stream, to be run as one graph.
typedef struct TilecRecording TilecRecording;

// Until tilecRecordingEnd, this thread's launches and fills on the stream are
// checked as usual, but recorded and not run. A call that fails records
// nothing. Copies, timers and waits on the stream are refused meanwhile.
TILEC_API TilecStatus tilecRecordingBegin(TilecStream stream);

// Ends the recording, even if it fails. In the result, a call waits only for
// earlier ones that use the same memory, unless both just read it. The caller
// destroys *recording, which is null after a failure. A null `recording` drops
// the calls.
TILEC_API TilecStatus tilecRecordingEnd(TilecStream stream,
                                        TilecRecording **recording);

// Queues the recorded calls, with the arguments that they had. A recording's
// own runs never overlap, on whichever streams they are.
TILEC_API TilecStatus tilecRecordingLaunch(const TilecRecording *recording,
                                           TilecStream stream);

// Its runs must have finished, and its context must exist. Null is allowed.
TILEC_API void tilecRecordingDestroy(TilecRecording *recording);

typedef enum TILEC_OPEN_ENUM {
  TILEC_TASK_LAUNCH = 0,
  TILEC_TASK_FILL = 1,
  TILEC_TASK_JOIN = 2 // Does nothing: many tasks wait for many through it.
} TilecTaskKind;

// The recording owns it. Later versions may append fields, so hold it by
// pointer.
typedef struct {
  TilecTaskKind kind;
  const TilecKernel *kernel; // Of a launch.
  const char *variant;       // Of a launch.
  size_t dependencyCount;
  const size_t *dependencies; // The positions of the tasks that it waits for.
  size_t slack; // How many calls short of the longest chain its longest is.
} TilecTask;

// A task by position, or null past the last. The recorded calls come first, in
// their order, and then the joins.
TILEC_API size_t tilecRecordingTaskCount(const TilecRecording *recording);
TILEC_API const TilecTask *tilecRecordingTask(const TilecRecording *recording,
                                              size_t index);

//===--- Devices ----------------------------------------------------------===//

typedef enum TILEC_OPEN_ENUM {
  TILEC_DEVICE_GPU = 0,
  TILEC_DEVICE_CPU = 1, // For modules that were compiled with --target cpu.
  TILEC_DEVICE_SIM = 2, // The installed simulator, which checks GPU code.
  TILEC_DEVICE_AUTO = 3 // The GPU if there is one, and else the CPU.
} TilecDevice;

// Sends all later calls of the process to the device. Until then they go to the
// one that TILEC_DEVICE names, or else to the GPU. A missing device shows in
// the next call that needs it. Memory, streams and recordings stay with the
// device that made them. Call it while no other thread is in the runtime.
TILEC_API TilecStatus tilecSetDevice(TilecDevice device);

// A stream whose work runs on the CPU, whichever device the process uses. On
// the CPU, any host memory serves, and work is done when its call returns.
TILEC_API TilecStream tilecCpuStream(void);

// The best target that this CPU runs, such as "x86-64-v3"; null if none.
TILEC_API const char *tilecCpuTarget(void);

// How many threads a launch on the CPU may use, the calling one included. The
// default, 0, is one for each core that the process may use.
TILEC_API TilecStatus tilecSetThreads(int count);

// Calls task(data, i) for each i below `count`, on any threads, at once or in
// turn, and returns when all have returned. A thread needs 128 KB of stack.
typedef void TilecParallelFor(void *pool, int count,
                              void (*task)(void *data, int index), void *data);

// Gives work for up to `count` threads to `run`, and none to the runtime's own,
// until tilecSetThreads is called. Threads that launch at once call it at once.
TILEC_API TilecStatus tilecSetThreadPool(int count, TilecParallelFor *run,
                                         void *pool);

// What kernels print on the CPU goes to `print`, from one thread at a time.
// With null, as at first, it goes to standard output. `print` must not launch.
TILEC_API void tilecSetPrinter(void (*print)(void *data, const char *text),
                               void *data);

// A `while` loop of this thread's later launches on the CPU ends its launch
// with TILEC_ERROR_FAULT once another thread or a signal handler has set *stop.
// With null, as at first, nothing stops them.
TILEC_API void tilecSetStopFlag(const volatile int *stop);

//===--- Enough of CUDA for a small program -------------------------------===//

typedef struct {
  char name[128];
  int32_t major, minor;    // The compute capability; 0 for a CPU.
  int32_t multiprocessors; // For a CPU, the threads.
  int32_t sharedBytes;     // The most that one block can have.
  int32_t kind;            // A TilecDevice, but never TILEC_DEVICE_AUTO.
  int32_t driverVersion;   // 12080 for CUDA 12.8; 0 if it is not known.
  int32_t reserved[10];    // Zero: room for more facts.
} TilecDeviceInfo;

// Describes the device that a launch on the default stream would use. It opens
// no context.
TILEC_API TilecStatus tilecDeviceInfo(TilecDeviceInfo *info);

// Gives back that device's idle scratch memory, which launches otherwise keep
// for later ones. A launch's is idle once its stream has been waited for.
TILEC_API TilecStatus tilecReleaseScratch(void);

// Device memory. Zero bytes give null, and null may be freed.
TILEC_API TilecStatus tilecAlloc(size_t bytes, void **memory);
TILEC_API TilecStatus tilecFree(void *memory);

// These follow the stream's earlier work. The copies return when they are done.
TILEC_API TilecStatus tilecCopyToDevice(TilecStream stream, void *device,
                                        const void *host, size_t bytes);
TILEC_API TilecStatus tilecCopyToHost(TilecStream stream, void *host,
                                      const void *device, size_t bytes);
TILEC_API TilecStatus tilecFill(TilecStream stream, void *device, uint8_t byte,
                                size_t bytes);

// A stream that does not wait for the default stream.
TILEC_API TilecStatus tilecStreamCreate(TilecStream *stream);
TILEC_API TilecStatus tilecStreamDestroy(TilecStream stream);

// Waits for the stream's work, and reports a kernel that faulted.
TILEC_API TilecStatus tilecSynchronize(TilecStream stream);

// Times the work queued on a stream between the two calls, on its own clock.
// Stopping waits for that work, and frees the timer even when it fails.
typedef struct TilecTimer TilecTimer;
TILEC_API TilecStatus tilecTimerStart(TilecStream stream, TilecTimer **timer);
TILEC_API TilecStatus tilecTimerStop(TilecTimer *timer, double *seconds);

#ifdef __cplusplus
}
#endif

#endif
