#include "Spills.h"

#include "tilec/Dialect/Kernel.h"
#include "tilec/IR/Attributes.h"
#include "tilec/IR/Ops.h"
#include "tilec/Target/Nvptx.h"

// A thread's stores. Fewer stay in L1, and are not worth a second build.
enum { BadSpillBytes = 512 };
// Under the compiler's own limit on registers, a few spills cost less than a
// block would. These are the bytes for each register that a thread is allowed.
enum { LimitedSpillBytes = 2 };

Suspects listSuspects(Arena *arena, MlirOperation module) {
  Suspects suspects = {0};
  FOR_EACH_OP (op, blockOf(module, 0))
    if (hasAttr(op, AttrWindow) && hasAttr(op, AttrOccupancy) &&
        switchValue(op, "registers", 0))
      VEC_PUSH(arena, suspects,
               {getStringAttr(op, "sym_name"), getStringAttr(op, "sym_name"),
                LimitedSpillBytes * (int)switchValue(op, "registers", 0)});
    else if (hasAttr(op, AttrMayAddWarps) && !hasAttr(op, AttrFallback))
      VEC_PUSH(arena, suspects,
               {getStringAttr(op, "sym_name"),
                getStringAttr(op, AttrMayAddWarps), BadSpillBytes});
  if (targetOf(module)->toleratesSpills)
    return suspects;
  FOR_EACH (suspect, suspects)
    suspect->badBytes = 1;
  // Left alone, ptxas may spill to fit another block. It can be told not to.
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc && !nestedOpsOfKind(arena, op, OpMma).count)
      VEC_PUSH(
          arena, suspects,
          {getStringAttr(op, "sym_name"), getStringAttr(op, "sym_name"), 1});
  return suspects;
}

MlirAttribute findSpills(MlirContext context, Suspects suspects,
                         const char *ptxasLog) {
  MlirAttribute keys = mlirAttributeGetNull();
  FOR_EACH (suspect, suspects)
    if (readUsage(ptxasLog, suspect->symbol).spilledBytes >= suspect->badBytes)
      keys = withAppended(keys, stringAttr(context, suspect->key));
  return keys;
}
