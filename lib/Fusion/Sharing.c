// Sharing.c: two merged kernels are the same if they print alike, their own
// names and those of their views aside. So the layers of a model, which differ
// only in the memory that they are given, are compiled once.
#include "Sharing.h"

#include "Signature.h"

#include "tilec/IR/Context.h"
#include "tilec/Transforms/Passes.h"

typedef struct {
  MlirOperation kernel;
  VEC(MlirAttribute) origins; // Of every merged kernel that it stands for.
  bool isUsual; // Some launch calls it whose views do not overlap in part.
} Kept;

typedef struct {
  Arena *arena;
  Map kernels; // From each name to its function.
  Map byText;  // From a merged kernel's anonymous text to the one that is Kept.
  Map byName;  // From each name that is called to what is Kept for it.
} Sharer;

// It is interned, so its address can be a key.
static const char *anonymousText(Arena *arena, MlirOperation kernel) {
  MlirOperation copy = mlirOperationClone(kernel);
  Interface interface = interfaceOf(arena, copy);
  interface.name = "kernel";
  FOR_EACH (formal, interface.formals)
    if (formal->kind == PassedView)
      formal->name =
          arenaFormat(arena, "view%td", formal - interface.formals.at);
  declareInterface(arena, copy, &interface);
  removeAttr(copy, AttrFusedFrom);
  Text text = {0};
  MlirOpPrintingFlags flags = mlirOpPrintingFlagsCreate();
  mlirOpPrintingFlagsPrintGenericOpForm(flags);
  mlirOperationPrintWithFlags(copy, flags, appendToText, &text);
  mlirOpPrintingFlagsDestroy(flags);
  mlirOperationDestroy(copy);
  const char *interned =
      attrString(stringAttr(mlirOperationGetContext(kernel), text.data));
  textFree(&text);
  return interned;
}

static Kept *keptFor(Sharer *s, const char *name) {
  Kept *kept = mapGet(&s->byName, name);
  if (kept)
    return kept;
  MlirOperation kernel = {mapGet(&s->kernels, name)};
  const char *plain = getStringAttr(kernel, AttrPlain);
  if (plain && mapGet(&s->kernels, plain))
    kernel.ptr = mapGet(&s->kernels, plain);
  MlirAttribute origins = getAttr(kernel, AttrFusedFrom);
  const void *key = origins.ptr ? anonymousText(s->arena, kernel) : kernel.ptr;
  if (!(kept = mapGet(&s->byText, key))) {
    kept = ARENA_NEW(s->arena, Kept);
    kept->kernel = kernel;
    mapSet(&s->byText, key, kept);
  }
  for (intptr_t i = 0; i < arrayLength(origins); i++)
    VEC_PUSH(s->arena, kept->origins, mlirArrayAttrGetElement(origins, i));
  mapSet(&s->byName, name, kept);
  return kept;
}

static bool isForOverlap(MlirOperation step) {
  MlirOperation branch = parentOf(step);
  if (opKind(branch) != OpGraphIf)
    return false;
  return (getFormulaAttr(branch, "condition")->kind == FormulaOverlaps &&
          mlirBlockEqual(mlirOperationGetBlock(step), blockOf(branch, 0))) ||
         isForOverlap(branch);
}

// Launches whose views overlap in part are rare, so the kernels that only they
// call get just the usual variants of their default constants.
static void spareVariants(Arena *arena, MlirOperation kernel) {
  applySwitch(arena, kernel, "choices=0");
  applySwitch(arena, kernel, "repack=0");
  applySwitch(arena, kernel, "thin=0");
}

void shareKernels(Arena *arena, MlirOperation module) {
  Sharer s = {arena, {arena}, {arena}, {arena}};
  FOR_EACH_OP (op, blockOf(module, 0))
    if (opKind(op) == OpFunc && interfaceName(op))
      mapSet(&s.kernels, interfaceName(op), op.ptr);
  Ops calls = graphCalls(arena, module);
  FOR_EACH (call, calls) {
    Kept *kept = keptFor(&s, getStringAttr(*call, "callee"));
    kept->isUsual |= !isForOverlap(*call);
    setStringAttr(*call, "callee", interfaceName(kept->kernel));
  }
  FOR_EACH_OP (op, blockOf(module, 0)) {
    if (!isPrivate(op) || !interfaceName(op))
      continue;
    const Kept *kept = mapGet(&s.byName, interfaceName(op));
    if (!kept || !sameOp(kept->kernel, op)) {
      mlirOperationDestroy(op);
    } else if (!kept->isUsual) {
      spareVariants(arena, op);
    } else if (kept->origins.count) {
      setAttr(op, AttrFusedFrom,
              mlirArrayAttrGet(mlirOperationGetContext(op), kept->origins.count,
                               kept->origins.at));
      setUnitAttr(module, AttrHasFused);
    }
  }
}
