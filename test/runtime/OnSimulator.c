// OnSimulator.c: linked into a program, makes it run on the simulator.
#include "Check.h"
#include "tilec/Simulator/Simulator.h"

__attribute__((constructor)) static void useSimulator(void) {
  // An sm_90 device runs sm_80 code from its PTX, which generated files hold.
  setenv("TILEC_TARGET", "sm_80", 1);
  const TilecDriver *driver = simulatorStart(&(SimulatorOptions){90});
  CHECK_OK(tilecSetDriver(driver, sizeof *driver));
}
