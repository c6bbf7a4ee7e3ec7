// System.c: the functions that the driver supplies to a kernel. Operand i has
// the place of argument i in local memory.
#include "Machine.h"

#include <string.h>

static uint64_t argumentOf(const Warp *warp, const Instruction *in, int index,
                           int lane) {
  size_t localBytes = warp->cluster->machine->kernel->localBytes;
  uint64_t value;
  memcpy(&value, warp->local + lane * localBytes + in->operands[index].offset,
         sizeof(value));
  return value;
}

static const char *textAt(Warp *warp, int lane, uint64_t address) {
  const uint8_t *text = simLocate(warp, lane, SpaceGeneric, address, 1, 1).host;
  for (uint64_t length = 1; text[length - 1]; length++)
    simLocate(warp, lane, SpaceGeneric, address, length + 1, 1);
  return (const char *)text;
}

static void runPrint(Warp *warp, const Instruction *in) {
  Printer printer = warp->cluster->machine->launch->printer;
  FOR_EACH_LANE (lane, warp->active) {
    const char *format = textAt(warp, lane, argumentOf(warp, in, 0, lane));
    intptr_t count = countPrinted(format);
    if (count < 0)
      simFault(warp, lane, "the simulator cannot print this format");
    uint64_t words[MaxPrinted], bytes = count * sizeof(uint64_t);
    if (count)
      memcpy(words,
             simLocate(warp, lane, SpaceGeneric, argumentOf(warp, in, 1, lane),
                       bytes, sizeof(uint64_t))
                 .host,
             bytes);
    Text text = {0};
    formatPrinted(&text, format, words);
    if (printer.print)
      printer.print(printer.data, textString(&text));
    textFree(&text);
  }
}

static void runFailedAssert(Warp *warp, const Instruction *in) {
  int lane = firstLane(warp->active);
  simFault(warp, lane, "assertion failed: %s",
           textAt(warp, lane, argumentOf(warp, in, 0, lane)));
}

const Opcode ptxSystemOpcodes[] = {
    {"vprintf", runPrint, "ss"},
    {"__assertfail", runFailedAssert, "s"},
    {0},
};
