#include "Call.h"

#include "Report.h"
#include "tilec/Support/File.h"
#include "tilec_inspect.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const size_t maxFileBytes = (size_t)16 << 30;

static Argument *findArgument(Call *call, const char *name) {
  FOR_EACH (argument, call->arguments)
    if (strcmp(argument->param->name, name) == 0)
      return argument;
  return NULL;
}

static bool isScalar(const Argument *argument) {
  return argument->param->kind == TILEC_PARAM_SCALAR;
}

static bool isAlias(const Argument *argument) {
  return !isScalar(argument) && argument->given && *argument->given == '@';
}

Buffer *findBuffer(Call *call, const char *option, const char *name) {
  Argument *argument = findArgument(call, name);
  if (argument && argument->buffer)
    return argument->buffer;
  reportError("%s: kernel '%s' has no view or pointer '%s'", option,
              call->kernel->name, name);
  return NULL;
}

static bool reportUnknownName(const TilecKernel *kernel, const char *name) {
  Text names = {0};
  for (size_t i = 0; i < kernel->paramCount; i++)
    textFormat(&names, "%s%s", i ? ", " : "", kernel->params[i]->name);
  for (size_t i = 0; i < kernel->dimensionCount; i++)
    textFormat(&names, ", %s", kernel->dimensions[i]);
  reportError("kernel '%s' has no parameter or dimension '%s'; it has %s. "
              "Constants are set with -D",
              kernel->name, name, names.length ? names.data : "none");
  textFree(&names);
  return false;
}

static bool assignValue(Call *call, Setting setting, int64_t *dimensions) {
  Argument *argument = findArgument(call, setting.name);
  if (argument) {
    bool isNew = !argument->given;
    argument->given = setting.value;
    return isNew || reportError("'%s' is given twice", setting.name);
  }
  for (size_t i = 0; i < call->kernel->dimensionCount; i++) {
    if (strcmp(call->kernel->dimensions[i], setting.name) != 0)
      continue;
    uint64_t size;
    if (dimensions[i] != TILEC_UNKNOWN_SIZE)
      return reportError("'%s' is given twice", setting.name);
    if (!parseCount(setting.value, &size) || size > INT64_MAX)
      return reportError("dimension '%s' takes a size, not '%s'", setting.name,
                         setting.value);
    dimensions[i] = (int64_t)size;
    return true;
  }
  return reportUnknownName(call->kernel, setting.name);
}

static bool parseScalar(HostKind kind, const char *word, HostValue *value) {
  *value = (HostValue){HostUnsigned};
  if (kind == HostBool) {
    value->integer = strcasecmp(word, "true") == 0 || strcmp(word, "1") == 0;
    return value->integer || strcasecmp(word, "false") == 0 ||
           strcmp(word, "0") == 0;
  }
  if (kind == HostFloat) {
    char *end;
    errno = 0;
    *value = hostReal(strtod(word, &end));
    return !*end && !(errno == ERANGE && isinf(value->real));
  }
  if (*word != '-')
    return parseCount(word, &value->integer);
  uint64_t magnitude;
  bool ok = parseCount(word + 1, &magnitude);
  *value = (HostValue){HostSigned, .integer = -magnitude};
  return ok && magnitude <= (uint64_t)1 << 63;
}

static bool holds(HostType type, HostValue value) {
  uint64_t bits = 0;
  hostStore(type, &bits, value);
  bool overflows = type.kind == HostFloat && isfinite(value.real) &&
                   isinf(hostLoad(type, &bits).real);
  return !overflows && hostFits(type, value);
}

static bool readScalar(Argument *argument) {
  const TilecParam *param = argument->param;
  HostType type = hostTypeOf(param->type);
  HostValue value;
  if (!argument->given && param->defaultValue)
    value = hostLoad(type, param->defaultValue);
  else if (!argument->given)
    return reportError("scalar '%s' has no default; give %s=VALUE", param->name,
                       param->name);
  else if (!parseScalar(type.kind, argument->given, &value) ||
           !holds(type, value))
    return reportError("scalar '%s' has type %s, which cannot hold '%s'",
                       param->name, tilecTypeName(param->type),
                       argument->given);
  hostStore(type, &argument->scalar, value);
  return true;
}

static bool reportBadFile(const Argument *argument, Text *cause) {
  reportError("cannot use '%s' for '%s': %s", argument->given,
              argument->param->name, textString(cause));
  textFree(cause);
  return false;
}

static bool takeShape(Call *call, Argument *argument, int rank,
                      const int64_t *sizes) {
  const TilecParam *param = argument->param;
  if (rank == param->rank) {
    argument->view = tilecView(NULL, rank, sizes, NULL);
    return true;
  }
  Text cause = {0};
  textFormat(&cause, "its shape is %s, but the view's is [",
             sizesText(call->arena, rank, sizes));
  for (int axis = 0; axis < param->rank; axis++)
    textFormat(&cause, "%s%s", axis ? ", " : "", param->sizes[axis]);
  textFormat(&cause, "]");
  return reportBadFile(argument, &cause);
}

static bool readArray(Call *call, Argument *argument) {
  Text error = {0};
  NpyArray *array = &argument->array;
  if (!readFile(argument->given, maxFileBytes, &argument->file, &error))
    return reportUnless(false, &error);
  if (!npyParse(argument->file.data, argument->file.length, array, &error))
    return reportBadFile(argument, &error);
  if (argument->param->kind == TILEC_PARAM_VIEW)
    return takeShape(call, argument, array->rank, array->sizes);
  argument->view = array->rank >= 1 && array->rank <= TILEC_MAX_RANK
                       ? tilecView(NULL, array->rank, array->sizes, NULL)
                       : tilecView1(NULL, array->count);
  return true;
}

static bool readArgument(Call *call, Argument *argument) {
  const TilecParam *param = argument->param;
  if (isScalar(argument))
    return readScalar(argument);
  if (isAlias(argument))
    return true;
  // There is room for every parameter, so buffers never move.
  argument->buffer = &call->buffers.at[call->buffers.count++];
  *argument->buffer = (Buffer){param->name, .type = hostTypeOf(param->type),
                               .access = param->access};
  if (argument->given)
    return readArray(call, argument);
  return param->kind == TILEC_PARAM_VIEW || call->isSketch ||
         reportError("pointer '%s' has no size of its own; give %s=FILE.npy",
                     param->name, param->name);
}

static bool shareBuffer(Call *call, Argument *alias) {
  const char *name = alias->param->name, *ownerName = alias->given + 1;
  const Argument *owner = findArgument(call, ownerName);
  if (!owner || isScalar(owner) || isAlias(owner))
    return reportError("%s=@%s: '%s' is not a view or pointer with a buffer "
                       "of its own",
                       name, ownerName, ownerName);
  if (owner->param->type != alias->param->type)
    return reportError("%s=@%s: the types differ, %s and %s", name, ownerName,
                       tilecTypeName(alias->param->type),
                       tilecTypeName(owner->param->type));
  alias->buffer = owner->buffer;
  alias->buffer->access |= alias->param->access;
  return alias->param->kind == TILEC_PARAM_POINTER || !owner->view.rank ||
         takeShape(call, alias, owner->view.rank, owner->view.sizes);
}

static bool checkSharedShape(Call *call, const Argument *alias) {
  const TilecView *own = &alias->view, *shared = &alias->buffer->view;
  const char *ownText = sizesText(call->arena, own->rank, own->sizes);
  const char *sharedText = sizesText(call->arena, shared->rank, shared->sizes);
  return alias->param->kind == TILEC_PARAM_POINTER ||
         strcmp(ownText, sharedText) == 0 ||
         reportError("%s=%s: the shapes differ, %s and %s", alias->param->name,
                     alias->given, ownText, sharedText);
}

static bool readPlacement(Call *call, const CommandLine *line) {
  FOR_EACH (setting, line->offsets) {
    Buffer *buffer = findBuffer(call, "--offset", setting->name);
    if (!buffer)
      return false;
    buffer->isGuarded = parseCount(setting->value, &buffer->offset);
  }
  FOR_EACH (setting, line->pads) {
    Buffer *buffer = findBuffer(call, "--pad", setting->name);
    if (!buffer)
      return false;
    buffer->isGuarded = parseCount(setting->value, &buffer->pad);
  }
  FOR_EACH (argument, call->arguments)
    if (argument->param->kind == TILEC_PARAM_POINTER && !isAlias(argument) &&
        argument->buffer->pad)
      return reportError("--pad: pointer '%s' has no strides",
                         argument->param->name);
  return true;
}

static bool fillFromFile(Argument *argument, Snapshot snapshot) {
  Buffer *buffer = argument->buffer;
  Text error = {0};
  void *dense = allocateDense(buffer);
  bool ok =
      dense && (npyConvert(&argument->array, buffer->type, dense, &error) ||
                reportBadFile(argument, &error));
  if (ok)
    scatterRows(buffer, snapshot, dense);
  free(dense);
  textFree(&argument->file);
  return ok;
}

bool readExpected(Call *call, Buffer *buffer, const char *path) {
  Argument file = {findArgument(call, buffer->name)->param, .given = path};
  const TilecView *own = &buffer->view, *found = &file.view;
  bool ok = readArray(call, &file);
  const char *wanted = sizesText(call->arena, own->rank, own->sizes),
             *shape = sizesText(call->arena, found->rank, found->sizes);
  if (ok && (file.param->kind == TILEC_PARAM_VIEW
                 ? strcmp(shape, wanted) != 0
                 : file.array.count != buffer->count))
    ok = reportError("--expect: '%s' has the shape %s, but '%s' has %s", path,
                     shape, buffer->name, wanted);
  file.buffer = buffer;
  ok = ok && (buffer->memory[Expected] || copyInitial(buffer, Expected)) &&
       fillFromFile(&file, Expected);
  textFree(&file.file);
  return ok;
}

static bool readsIndices(const Buffer *buffer) {
  return buffer->access & TILEC_ACCESS_READ && buffer->type.kind != HostFloat &&
         buffer->type.bytes > 1;
}

static bool fillBuffer(Call *call, Argument *owner, uint64_t seed) {
  Buffer *buffer = owner->buffer;
  buffer->view = tilecViewTyped(owner->view, owner->param->type);
  if (!placeBuffer(buffer, (int)(buffer - call->buffers.at)))
    return false;
  if (owner->given)
    return fillFromFile(owner, Initial);
  if (!(buffer->access & TILEC_ACCESS_READ))
    return true;
  if (readsIndices(buffer))
    return reportError("the kernel reads integers from '%s', and random ones "
                       "would test nothing; give %s=FILE.npy",
                       buffer->name, buffer->name);
  fillRandom(buffer, seed);
  return true;
}

static void listArguments(Call *call) {
  intptr_t count = (intptr_t)call->kernel->paramCount;
  call->arguments.at = ARENA_ARRAY(call->arena, Argument, count);
  call->arguments.count = count;
  call->buffers.at = ARENA_ARRAY(call->arena, Buffer, count);
  call->pointers = ARENA_ARRAY(call->arena, void *, count);
  for (intptr_t i = 0; i < count; i++) {
    Argument *argument = &call->arguments.at[i];
    argument->param = call->kernel->params[i];
    call->pointers[i] = argument->param->kind == TILEC_PARAM_SCALAR
                            ? (void *)&argument->scalar
                            : &argument->view;
  }
}

// Leaves every view with its sizes.
static bool readValues(Call *call, Settings values) {
  const TilecKernel *kernel = call->kernel;
  int64_t *dimensions = call->dimensions =
      ARENA_ARRAY(call->arena, int64_t, kernel->dimensionCount);
  for (size_t i = 0; i < kernel->dimensionCount; i++)
    dimensions[i] = TILEC_UNKNOWN_SIZE;
  FOR_EACH (setting, values)
    if (!assignValue(call, *setting, dimensions))
      return false;
  FOR_EACH (argument, call->arguments)
    if (!readArgument(call, argument))
      return false;
  FOR_EACH (argument, call->arguments)
    if (isAlias(argument) && !shareBuffer(call, argument))
      return false;
  return reportStatus(
      tilecInferShapes(kernel, kernel->paramCount, call->pointers, dimensions));
}

bool makeCall(Arena *arena, const TilecKernel *kernel, const CommandLine *line,
              Call *call) {
  *call = (Call){arena, kernel};
  listArguments(call);
  if (!readValues(call, line->values) || !readPlacement(call, line))
    return false;
  FOR_EACH (argument, call->arguments)
    if (argument->buffer && !isAlias(argument) &&
        !fillBuffer(call, argument, line->seed))
      return false;
  FOR_EACH (argument, call->arguments)
    if (argument->buffer && isAlias(argument) &&
        !checkSharedShape(call, argument))
      return false;
  return true;
}

bool sketchCall(Arena *arena, const TilecKernel *kernel,
                const CommandLine *line, Call *call) {
  *call = (Call){arena, kernel, .isSketch = true};
  listArguments(call);
  if (!readValues(call, line->values) || !readPlacement(call, line))
    return false;
  uintptr_t address = 0;
  FOR_EACH (owner, call->arguments) {
    if (!owner->buffer || isAlias(owner))
      continue;
    owner->buffer->view =
        tilecViewTyped(owner->view.rank ? owner->view : tilecView1(NULL, 1),
                       owner->param->type);
    if (!measureBuffer(owner->buffer))
      return false;
    bindBuffer(call, owner->buffer, (void *)(address += (uintptr_t)1 << 48));
  }
  return reportStatus(tilecCheckCall(kernel, kernel->paramCount,
                                     launchArguments(call), NULL, NULL));
}

const char *missingData(const Call *call) {
  FOR_EACH (argument, call->arguments)
    if (argument->buffer && !argument->given &&
        (argument->param->kind == TILEC_PARAM_POINTER ||
         readsIndices(argument->buffer)))
      return argument->param->name;
  return NULL;
}

const int64_t *findDimensions(Arena *arena, const TilecKernel *kernel,
                              Settings values) {
  Call call = {arena, kernel};
  listArguments(&call);
  bool ok = readValues(&call, values);
  freeCall(&call);
  return ok ? call.dimensions : NULL;
}

void freeCall(Call *call) {
  FOR_EACH (argument, call->arguments)
    textFree(&argument->file);
  FOR_EACH (buffer, call->buffers)
    freeBuffer(buffer);
}

double accessedBytes(const Call *call) {
  double bytes = 0;
  FOR_EACH (buffer, call->buffers)
    bytes += (double)buffer->count * buffer->type.bytes *
             __builtin_popcount(buffer->access);
  return bytes;
}

void bindBuffer(Call *call, const Buffer *buffer, void *memory) {
  FOR_EACH (argument, call->arguments) {
    if (argument->buffer != buffer)
      continue;
    argument->view = buffer->view;
    argument->view.data = memory ? (char *)memory + buffer->start : NULL;
  }
}
