// Description.c: the lines of a launch description.
#include "CpuLaunch.h"
#include "ModuleFormat.h"
#include "Precedents.h"
#include "Sequence.h"
#include "tilec_driver.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_KERNELS = 4096 };

//===--- Launches ---------------------------------------------------------===//

// One to three sizes; the missing ones are 1.
static const Expression one = {OP_CONSTANT, .value = 1};

static void readTriple(Reader *r, Formula values[3]) {
  for (int i = 0; i < 3; i++)
    values[i] = !i || take(r, ",") ? readFormula(r) : (Formula){&one, "1"};
}

static int readList(Reader *r, const char *label, const Expression **items) {
  expect(r, label);
  expect(r, "[");
  if (take(r, "]"))
    return 0;
  int count = 0;
  do
    items[count++] = readExpression(r);
  while (count < TILEC_MAX_RANK && take(r, ","));
  expect(r, "]");
  return count;
}

static int readDataType(Reader *r) {
  if (take(r, "f16"))
    return TILEC_CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  if (take(r, "bf16"))
    return TILEC_CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  if (take(r, "f32"))
    return TILEC_CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  switch (readNumber(r, 1, 8)) {
  case 1:
    return TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT8;
  case 2:
    return TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case 4:
    return TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT32;
  case 8:
    return TILEC_CU_TENSOR_MAP_DATA_TYPE_UINT64;
  default:
    reject(r, "a tensor map's elements have 1, 2, 4 or 8 bytes");
  }
}

static int readSwizzle(Reader *r) {
  expect(r, "swizzle");
  switch (readNumber(r, 0, 128)) {
  case 0:
    return TILEC_CU_TENSOR_MAP_SWIZZLE_NONE;
  case 32:
    return TILEC_CU_TENSOR_MAP_SWIZZLE_32B;
  case 64:
    return TILEC_CU_TENSOR_MAP_SWIZZLE_64B;
  case 128:
    return TILEC_CU_TENSOR_MAP_SWIZZLE_128B;
  default:
    reject(r, "a swizzle is 0, 32, 64 or 128");
  }
}

static const TensorMapRecipe *readTensorMap(Reader *r) {
  TensorMapRecipe *map = NEW(r, TensorMapRecipe);
  map->dataType = readDataType(r);
  expect(r, "address");
  map->address = readExpression(r);
  map->rank = readList(r, "sizes", map->sizes);
  if (readList(r, "strides", map->strides) != map->rank - 1 ||
      readList(r, "box", map->box) != map->rank)
    reject(r, "a tensor map has N sizes, N - 1 strides and N box sizes");
  map->swizzle = readSwizzle(r);
  if (take(r, "promotion"))
    map->promotion = readExpression(r);
  return map;
}

static Formula readScalarName(Reader *r) {
  const char *name = readIdentifier(r);
  const Symbol *symbol = lookUp(r, name);
  if (!symbol || !symbol->param || symbol->kind == SYMBOL_MEMORY)
    reject(r, "'%s' is not a scalar parameter", name);
  return (Formula){slotExpression(r, symbol->slot), name};
}

static LaunchArg *readLaunchArg(Reader *r) {
  LaunchArg *arg = NEW(r, LaunchArg);
  r->scratchIsKnown = true;
  if (take(r, "i32")) {
    *arg = (LaunchArg){.kind = ARG_I32, .value = readFormula(r)};
  } else if (take(r, "i64")) {
    *arg = (LaunchArg){.kind = ARG_I64, .value = readFormula(r)};
  } else if (take(r, "scalar")) {
    *arg = (LaunchArg){.kind = ARG_I64, .value = readScalarName(r)};
  } else {
    const char *start = r->at;
    expect(r, "tensormap");
    *arg = (LaunchArg){.kind = ARG_TENSOR_MAP, .map = readTensorMap(r)};
    arg->value.text = textSince(r, start);
  }
  r->scratchIsKnown = false;
  return arg;
}

static Launch *readLaunch(Reader *r) {
  Launch *launch = NEW(r, Launch);
  launch->entry = readWord(r);
  launch->cluster = (Formula){&one, "1"};
  LaunchArg **tail = &launch->args;

  for (endLine(r);; endLine(r)) {
    if (take(r, "blocks")) {
      readTriple(r, launch->blocks);
    } else if (take(r, "threads")) {
      launch->threads = readNumber(r, 1, 1024);
    } else if (take(r, "shared")) {
      launch->sharedBytes = readNumber(r, 0, INT32_MAX);
    } else if (take(r, "cluster")) {
      launch->cluster = readFormula(r);
      if (launch->cluster.expression->op == OP_CONSTANT &&
          (launch->cluster.expression->value < 1 ||
           mostBlocksInCluster(launch) > MAX_CLUSTER))
        reject(r, "a cluster has from 1 to %d blocks", MAX_CLUSTER);
    } else if (take(r, "early")) {
      launch->isDependent = true;
    } else if (take(r, "arg")) {
      LaunchArg *arg = readLaunchArg(r);
      if (++launch->argCount > MAX_LAUNCH_ARGS ||
          (arg->map && ++launch->mapCount > MAX_TENSOR_MAPS))
        reject(r, "a launch has at most %d arguments, %d of them tensor maps",
               MAX_LAUNCH_ARGS, MAX_TENSOR_MAPS);
      APPEND(tail, arg);
    } else {
      break;
    }
  }
  if (!launch->blocks[0].expression || !launch->threads)
    reject(r, "launch '%s' needs 'blocks' and 'threads'", launch->entry);
  return launch;
}

static Formula constantFormula(Reader *r, int64_t value) {
  Expression *constant = copyOf(r, &one, sizeof one);
  constant->value = value;
  return (Formula){constant, "a constant"};
}

// Its first arguments are the fields of a CpuLaunch.
static Launch *readCpuLaunch(Reader *r) {
  enum { BLOCKS, WORKSPACE, WORK, ARG_COUNT, FIELD_COUNT };
  _Static_assert(sizeof(CpuLaunch) == FIELD_COUNT * sizeof(int64_t), "fields");
  Formula single = {&one, "1"};
  LaunchArg *fields = readerAlloc(r, FIELD_COUNT * sizeof *fields);
  Launch *launch = NEW(r, Launch);
  *launch = (Launch){.entry = readWord(r),
                     .blocks = {single, single, single},
                     .cluster = single,
                     .argCount = FIELD_COUNT};
  LaunchArg **tail = &launch->args;
  for (int i = 0; i < FIELD_COUNT; i++) {
    fields[i].kind = ARG_I64;
    APPEND(tail, &fields[i]);
  }
  fields[WORKSPACE].value = fields[WORK].value = constantFormula(r, 0);

  for (endLine(r);; endLine(r)) {
    if (take(r, "blocks")) {
      fields[BLOCKS].value = readFormula(r);
    } else if (take(r, "workspace")) {
      fields[WORKSPACE].value = readFormula(r);
    } else if (take(r, "work")) {
      fields[WORK].value = readFormula(r);
    } else if (take(r, "arg")) {
      LaunchArg *arg = readLaunchArg(r);
      if (++launch->argCount > MAX_LAUNCH_ARGS || arg->map)
        reject(r,
               "a launch on a CPU has at most %d arguments, and no tensor map",
               MAX_LAUNCH_ARGS - FIELD_COUNT);
      APPEND(tail, arg);
    } else {
      break;
    }
  }
  if (!fields[BLOCKS].value.expression)
    reject(r, "launch '%s' needs 'blocks'", launch->entry);
  fields[ARG_COUNT].value = constantFormula(r, launch->argCount - FIELD_COUNT);
  return launch;
}

//===--- Variants ---------------------------------------------------------===//

static const Param *readViewName(Reader *r) {
  const char *name = readIdentifier(r);
  const Symbol *symbol = lookUp(r, name);
  if (!symbol || !symbol->param || !symbol->param->info.rank)
    reject(r, "'%s' is not a view", name);
  return symbol->param;
}

// The programs' ids are names on this line alone.
static Step readRace(Reader *r) {
  static const char ids[][4] = {"$w0", "$w1", "$w2", "$r0", "$r1", "$r2"};
  if (!lookUp(r, "$grid0"))
    reject(r, "a 'race' comes after the 'grid'");
  Step step = {.kind = STEP_RACE, .slot = r->slotCount};
  int symbolCount = r->symbolCount;
  step.written = readViewName(r);
  step.read = readViewName(r);
  expect(r, "if");
  for (int i = 0; i < 6; i++)
    declare(r, ids[i], SYMBOL_INTEGER, 1);
  step.values[0] = readFormula(r);
  r->symbolCount = symbolCount;
  r->slotCount = step.slot;
  return step;
}

// Returns null if the line is not a step.
static Step *readStep(Reader *r, Kernel *kernel) {
  for (; take(r, "anywhere"); endLine(r))
    kernel->anywhere |= readAccess(r);
  Step step = {0};
  if (take(r, "grid")) {
    step.kind = STEP_GRID;
    readTriple(r, step.values);
    step.slot = declare(r, "$grid0", SYMBOL_INTEGER, 1)->slot;
    declare(r, "$grid1", SYMBOL_INTEGER, 1);
    declare(r, "$grid2", SYMBOL_INTEGER, 1);
  } else if (take(r, "let")) {
    const char *name = readDollarName(r);
    expect(r, "=");
    step = (Step){.kind = STEP_LET, .values = {readFormula(r)}};
    step.slot = declare(r, name, SYMBOL_INTEGER, 1)->slot;
  } else if (take(r, "guard")) {
    step = (Step){.kind = STEP_GUARD, .values = {readFormula(r)}};
  } else if (take(r, "cost")) {
    step = (Step){.kind = STEP_COST, .values = {readFormula(r)}};
  } else if (take(r, "race")) {
    step = readRace(r);
  } else {
    return NULL;
  }
  endLine(r);
  return copyOf(r, &step, sizeof step);
}

static Scratch *readScratch(Reader *r) {
  Scratch *scratch = NEW(r, Scratch);
  const char *name = readDollarName(r);
  expect(r, "bytes");
  scratch->bytes = readFormula(r);
  scratch->zeroed = take(r, "zeroed");
  scratch->slot = declare(r, name, SYMBOL_SCRATCH, 1)->slot;
  endLine(r);
  return scratch;
}

static Variant *readVariant(Reader *r, Description *description,
                            Kernel *kernel) {
  Variant *variant = NEW(r, Variant);
  variant->name = readWord(r);
  endLine(r);
  Step **steps = &variant->steps;
  Scratch **scratches = &variant->scratches;
  Launch **launches = &variant->launches;
  for (int scratchCount = 0;;) {
    Step *step = readStep(r, kernel);
    if (step) {
      variant->hasCost |= step->kind == STEP_COST;
      if (step->kind == STEP_GRID)
        variant->grid = step;
      APPEND(steps, step);
    } else if (take(r, "scratch")) {
      if (++scratchCount > MAX_SCRATCHES)
        reject(r, "a variant has at most %d scratch buffers", MAX_SCRATCHES);
      APPEND(scratches, readScratch(r));
    } else if (take(r, "launch")) {
      Launch *launch =
          description->target.isCpu ? readCpuLaunch(r) : readLaunch(r);
      launch->index = description->launchCount++;
      if (launch->sharedBytes > variant->sharedBytes)
        variant->sharedBytes = launch->sharedBytes;
      APPEND(launches, launch);
    } else {
      break;
    }
  }
  if (!variant->grid || !variant->launches)
    reject(r, "variant '%s' needs a 'grid' and a 'launch'", variant->name);
  return variant;
}

//===--- The whole --------------------------------------------------------===//

static Kernel *readKernel(Reader *r, Description *description) {
  Kernel *kernel = NEW(r, Kernel);
  r->symbolCount = 0;
  r->slotCount = FIRST_PARAM_SLOT;
  kernel->version = r->version;
  readInterface(r, kernel);
  if (take(r, "graph")) {
    kernel->info.isGraph = true;
    r->symbols[r->symbolCount++] =
        (Symbol){"$overlaps", SYMBOL_INTEGER, SLOT_OVERLAPS};
    kernel->sequence = readSequence(r, description);
    return kernel;
  }
  const char *afterInterface = r->at;
  if (take(r, "grid")) {
    r->at = afterInterface;
    Step *step = readStep(r, kernel);
    for (kernel->steps = step; step; step = step->next)
      step->next = readStep(r, kernel);
    return kernel;
  }
  // The interface cannot name the device: it is checked before one is chosen.
  r->symbols[r->symbolCount++] = (Symbol){"$sms", SYMBOL_INTEGER, SLOT_SMS};
  r->symbols[r->symbolCount++] =
      (Symbol){"$steady", SYMBOL_INTEGER, SLOT_STEADY};
  int symbolCount = r->symbolCount, slotCount = r->slotCount;
  Variant **tail = &kernel->variants;
  bool hasCost = false;
  expect(r, "variant");
  do {
    r->symbolCount = symbolCount;
    r->slotCount = slotCount;
    Variant *variant = readVariant(r, description, kernel);
    APPEND(tail, variant);
    kernel->steps = variant->steps;
    hasCost |= variant->hasCost;
  } while (take(r, "variant"));
  if (hasCost) {
    kernel->precedentBytes = findSettledSteps(kernel);
    kernel->precedents =
        readerAlloc(r, PRECEDENT_COUNT * kernel->precedentBytes);
  }
  return kernel;
}

bool isCpuTarget(const char *name) {
  return strncmp(name, "x86-64-v", 8) == 0 || strcmp(name, "aarch64") == 0;
}

static Target readTarget(Reader *r) {
  Target target = {readWord(r)};
  if ((target.isCpu = isCpuTarget(target.name))) {
    endLine(r);
    return target;
  }
  const char *end = r->at;
  if (strncmp(target.name, "sm_", 3) != 0)
    reject(r, "there is no target '%s'", target.name);
  r->at -= strlen(target.name + 3);
  target.capability = (int)readNumber(r, 10, 9999);
  target.isSpecific = r->at < end && take(r, "a");
  endLine(r);
  return target;
}

static bool hasRawPointers(const Kernel *kernel) {
  for (size_t i = 0; i < kernel->info.paramCount; i++)
    if (kernel->params[i]->info.kind == TILEC_PARAM_POINTER)
      return true;
  return kernel->anywhere ||
         (kernel->sequence && kernel->sequence->calleeHasRawPointers);
}

static void addKernel(Reader *r, Description *description, Kernel *kernel) {
  size_t count = description->kernelCount;
  if (count == MAX_KERNELS)
    reject(r, "a module has at most %d kernels", MAX_KERNELS);
  for (size_t i = 0; i < count; i++)
    if (strcmp(description->kernels[i]->info.name, kernel->info.name) == 0)
      reject(r, "there are two kernels called '%s'", kernel->info.name);
  if (!(count & (count - 1))) { // The array doubles at each power of two.
    Kernel **grown = readerAlloc(r, (count ? 2 * count : 1) * sizeof *grown);
    for (size_t i = 0; i < count; i++)
      grown[i] = description->kernels[i];
    description->kernels = grown;
  }
  kernel->info.hasRawPointers = hasRawPointers(kernel);
  kernel->index = description->kernelCount++;
  description->kernels[count] = kernel;
}

Kernel *findDescribed(Reader *r, const Description *description) {
  const char *name = readIdentifier(r);
  for (size_t i = 0; i < description->kernelCount; i++)
    if (strcmp(description->kernels[i]->info.name, name) == 0)
      return description->kernels[i];
  reject(r, "no kernel '%s' comes before this line", name);
}

static void listExported(Reader *r, Description *description) {
  description->exported =
      readerAlloc(r, description->kernelCount * sizeof(TilecKernel *));
  for (size_t i = 0; i < description->kernelCount; i++)
    if (!description->kernels[i]->isPrivate)
      description->exported[description->exportedCount++] =
          &description->kernels[i]->info;
}

static void readDescription(Reader *r, Description *description) {
  r->at += strspn(r->at, " \t\r\n");
  expect(r, "tilec-launch");
  r->version = (int)readNumber(r, 1, INT32_MAX);
  if (r->version > LAUNCH_DESCRIPTION_VERSION)
    reject(r, "its version is %d, but this runtime reads up to %d: update it",
           r->version, LAUNCH_DESCRIPTION_VERSION);
  endLine(r);
  if (take(r, "target"))
    description->target = readTarget(r);
  do {
    expect(r, "kernel");
    addKernel(r, description, readKernel(r, description));
    for (; take(r, "private"); endLine(r))
      findDescribed(r, description)->isPrivate = true;
  } while (*r->at);
  listExported(r, description);
}

static TilecStatus readOrFail(Reader *r, Description *description) {
  switch (setjmp(r->failed)) {
  case TILEC_OK:
    readDescription(r, description);
    return TILEC_OK;
  case TILEC_ERROR_MEMORY:
    return TILEC_ERROR_MEMORY;
  default:
    return TILEC_ERROR_MODULE;
  }
}

TilecStatus parseDescription(Region *region, const char *text,
                             Description *description) {
  Reader *r = calloc(1, sizeof *r); // Too large for a small thread's stack.
  if (!r)
    return FAIL_NO_MEMORY();
  r->region = region;
  r->text = r->at = text;
  *description = (Description){0};
  TilecStatus status = readOrFail(r, description);
  free(r);
  return status;
}
