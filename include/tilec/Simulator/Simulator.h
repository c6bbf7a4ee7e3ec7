// Simulator.h: a GPU on the host, which runs PTX and checks what it does.
//
//   const TilecDriver *driver =
//       simulatorStart(&(SimulatorOptions){.capability = 90, .seed = 1});
//   tilecSetDriver(driver, sizeof *driver);
//
// Modules must hold PTX. Launches finish before they return, and a failure
// leaves the device usable. A driver table carries no state, so a process has
// one simulator, which any thread may call. See docs/simulator.md.
#ifndef TILEC_SIMULATOR_SIMULATOR_H
#define TILEC_SIMULATOR_SIMULATOR_H

#include "tilec/Support/Print.h"
#include "tilec/Support/Stop.h"
#include "tilec_driver.h"

#include <stdbool.h>
#include <stdint.h>

// A zero asks for the default.
typedef struct {
  int capability;      // That of one of the targets, such as 80.
  int multiprocessors; // Default 4: few, so that persistent kernels loop.
  uint64_t seed;       // Picks the order in which warps run.
  // Warp instructions that one block may run before it is called endless.
  uint64_t instructionBudget;
  Printer printer; // For what kernels print. It must not call the driver.
  StopFlag stop;   // Makes a launch fail.
} SimulatorOptions;

// Stops the running simulator, if any, and starts a new one. The table lives as
// long as the process. Returns null if an option is out of range.
const TilecDriver *simulatorStart(const SimulatorOptions *options);

// Frees all device memory. Code that is still loaded may be unloaded later.
void simulatorStop(void);

// Why the last failed driver call failed, or "" if none has. The table's
// getErrorString gives the same text. It lasts until the next failure.
const char *simulatorReport(void);

// Whether the last launch failed for a race in global memory. The simulator
// knows only blocks and threads, so a caller that has the source may be able to
// name the programs.
bool simulatorFoundGlobalRace(void);

// The warp instructions run since the start. One seed gives one count.
uint64_t simulatorInstructionCount(void);

// What the code of one source line has done.
typedef struct {
  const char *file; // "" for code that has no line information.
  int line;
  uint64_t instructions;     // Each counts once for each warp that ran it.
  uint64_t excessWavefronts; // Of shared memory's bank conflicts.
} LineProfile;

// Every line that has run since the start. The array lasts until the next
// launch.
const LineProfile *simulatorLines(intptr_t *count);

// A few lines on each launch since the start: its sizes, and how often warps
// ran each instruction. The text lasts until the next launch.
const char *simulatorProfile(void);

#endif
