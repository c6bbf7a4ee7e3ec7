// tilec_compiler.h: compile kernels at run time, and run them with no GPU.
// C99 or C++; no MLIR or CUDA header. Link with libtilec-compiler.so.
//
// Every function may be called from any thread. None prints or exits, and none
// keeps a reference to its input.
#ifndef TILEC_COMPILER_H
#define TILEC_COMPILER_H

#include "tilec.h"

#ifdef __cplusplus
extern "C" {
#endif

// The library's version, such as "0.1.0".
TILEC_API const char *tilecCompilerVersion(void);

// The value of the option "target" that best suits a GPU of this compute
// capability.
TILEC_API const char *tilecTargetForGpu(int major, int minor);

// The errors, warnings and static_prints of this thread's latest call that
// returned a status, as `file:line:column: error: ...` lines; "" if there were
// none.
TILEC_API const char *tilecCompilerMessages(void);

// The first source of a call holds the kernels. Any others are Python modules
// that it may import, which are found before those on disk.
typedef struct {
  const char *path;   // Its ending is .tile, .py (Triton) or .mlir.
  const char *text;   // Null reads the file. Otherwise `path` is only a name.
  const char *module; // For all but the first: its name in an import.
} TilecSource;

// Such as {"define", "T=f16"} or {"target", "sm_90a"}; the manual lists them.
// An option with a null value is left out. An unknown name is refused.
typedef struct {
  const char *name, *value;
} TilecOption;

//===--- Compiling --------------------------------------------------------===//

// Later versions may append fields, so hold it by pointer.
typedef struct {
  const void *data; // Followed by a zero that `bytes` does not count.
  size_t bytes;
  bool wasCached;
} TilecCode;

// Makes a .tmod for tilecModuleLoad, or what the option "output" names, unless
// the disk cache has it. The caller frees *code, which is null after a failure:
// TILEC_ERROR_ARGUMENT for a bad option, _FILE for a source that cannot be
// read, and otherwise _COMPILE.
TILEC_API TilecStatus tilecCompile(size_t sourceCount,
                                   const TilecSource *sources,
                                   size_t optionCount,
                                   const TilecOption *options,
                                   TilecCode **code);

// Null is allowed.
TILEC_API void tilecCodeFree(TilecCode *code);

//===--- Running on the host ----------------------------------------------===//

typedef struct TilecHostModule TilecHostModule;

// Compiles for the interpreter, or with {"device", "sim"} for the simulator.
// Neither touches the GPU or the driver that the runtime uses. The caller frees
// *module, which is null after a failure.
TILEC_API TilecStatus tilecHostCompile(size_t sourceCount,
                                       const TilecSource *sources,
                                       size_t optionCount,
                                       const TilecOption *options,
                                       TilecHostModule **module);

// Runs the named kernel, or for null the only one, to its end. The arguments
// are tilecLaunch's, in host memory, except that a raw pointer is passed as a
// view of rank 1: the elements that it may reach. An access outside those, a
// failed assertion or a race gives TILEC_ERROR_FAULT, and may leave outputs
// partly written.
TILEC_API TilecStatus tilecHostRun(TilecHostModule *module, const char *kernel,
                                   size_t count, const void *const *args);

// The same with tilecLaunchBounded's arguments, so that the simulator runs the
// variant that a GPU would. The pointer args[i] may reach `reaches[i]`
// elements. Another thread or a signal handler may set *stop, which soon ends
// the run with TILEC_ERROR_FAULT. `stop` may be null.
TILEC_API TilecStatus tilecHostRunBounded(TilecHostModule *module,
                                          const char *kernel, size_t count,
                                          const void *const *args,
                                          const int64_t *reaches,
                                          const volatile int *stop);

// What kernels printed in this thread's latest call that returned a status, up
// to 64 MiB.
TILEC_API const char *tilecHostPrinted(void);

// Null is allowed.
TILEC_API void tilecHostModuleFree(TilecHostModule *module);

#ifdef __cplusplus
}
#endif

#endif
