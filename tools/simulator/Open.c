// Open.c: the simulator as a device of a user's own program.
#include "tilec/Simulator/Simulator.h"

#include "tilec/Hardware/Targets.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TilecSimulatorOpen tilecSimulatorOpen;

// To standard output, as CUDA does it.
static void printText(void *data, const char *text) {
  (void)data;
  fputs(text, stdout);
}

const TilecDriver *tilecSimulatorOpen(size_t *bytes, const char **cause) {
  SimulatorOptions options = {.printer = {printText}};
  const char *seed = getenv("TILEC_SEED"), *name = getenv("TILEC_TARGET");
  // Any other name leaves it Hopper, and the runtime says what is wrong.
  const Target *target = findTarget(name);
  options.capability = target ? target->capability : 0;
  errno = 0;
  options.seed = seed ? strtoull(seed, NULL, 10) : 0;
  if (errno || (seed && seed[strspn(seed, "0123456789")])) {
    *cause = "TILEC_SEED must be a whole number below 2^64";
    return NULL;
  }
  *bytes = sizeof(TilecDriver);
  return simulatorStart(&options);
}
