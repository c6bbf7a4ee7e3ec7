#include "Request.h"

#include "tilec/Hardware/Cpus.h"
#include "tilec/Pipeline/Program.h"
#include "tilec/Support/File.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MaxInputBytes = 256 << 20, DefaultCacheBytes = 1 << 30 };

#define REFUSE(...) failWith(session, TILEC_ERROR_ARGUMENT, __VA_ARGS__)

//===--- Options ----------------------------------------------------------===//

typedef VEC(const char *) Texts;

typedef struct {
  Texts kernel, define, checksDefines, switches, invariance, target, output,
      tuning, signature, grid, warps, stages, fusion, imports, search, toolkit,
      cacheFolder, cacheSize, device, seed;
} Given;

enum {
  Both = ForCode | ForHost,
  Keyed = 4,     // Its value goes into the cache's key.
  TritonOnly = 8 // It needs a .py source.
};

static const struct {
  const char *name;
  size_t offset;
  int flags;
} knownOptions[] = {
    {"kernel", offsetof(Given, kernel), Both | Keyed},
    {"define", offsetof(Given, define), Both | Keyed},
    {"check-defines", offsetof(Given, checksDefines), Both | Keyed},
    {"switch", offsetof(Given, switches), Both | Keyed},
    {"batch-invariant", offsetof(Given, invariance), Both | Keyed},
    {"target", offsetof(Given, target), Both | Keyed},
    {"tuning", offsetof(Given, tuning), Both | Keyed},
    {"signature", offsetof(Given, signature), Both | Keyed | TritonOnly},
    {"grid", offsetof(Given, grid), Both | Keyed | TritonOnly},
    {"num-warps", offsetof(Given, warps), Both | Keyed | TritonOnly},
    {"num-stages", offsetof(Given, stages), Both | Keyed | TritonOnly},
    {"fp-fusion", offsetof(Given, fusion), Both | Keyed | TritonOnly},
    {"import-files", offsetof(Given, search), Both | Keyed},
    {"import-folder", offsetof(Given, imports), Both},
    {"toolkit-folder", offsetof(Given, toolkit), Both},
    {"cache-folder", offsetof(Given, cacheFolder), Both},
    {"cache-size", offsetof(Given, cacheSize), Both},
    {"output", offsetof(Given, output), ForCode},
    {"device", offsetof(Given, device), ForHost},
    {"seed", offsetof(Given, seed), ForHost},
};

static TilecStatus refuseName(Session *session, const char *name,
                              Purpose purpose) {
  Text names = {0};
  for (intptr_t i = 0; i < COUNT_OF(knownOptions); i++)
    if (knownOptions[i].flags & purpose)
      textFormat(&names, "%s%s", i ? ", " : "", knownOptions[i].name);
  return REFUSE("there is no option '%s' here; the options are %s", name,
                textToArena(&names, &session->arena));
}

static TilecStatus sortOption(Session *session, TilecOption option,
                              Purpose purpose, Given *given, Request *request) {
  if (!option.name)
    return REFUSE("an option's name is null");
  for (intptr_t i = 0; i < COUNT_OF(knownOptions); i++) {
    int flags = knownOptions[i].flags;
    if (!(flags & purpose) || strcmp(knownOptions[i].name, option.name) != 0)
      continue;
    if (!option.value)
      return TILEC_OK;
    if (flags & TritonOnly && !isTritonFile(request->input.fileName))
      return REFUSE("the option '%s' needs a .py source, not '%s'", option.name,
                    request->input.fileName);
    Texts *values = (Texts *)((char *)given + knownOptions[i].offset);
    VEC_PUSH(&session->arena, *values, option.value);
    if (flags & Keyed)
      VEC_PUSH(&session->arena, request->keyedOptions, option);
    return TILEC_OK;
  }
  return refuseName(session, option.name, purpose);
}

static const char *lastOf(Texts values) {
  return values.count ? values.at[values.count - 1] : NULL;
}

static Strings allOf(Texts values) {
  return (Strings){values.at, values.count};
}

// Reads a number, which `units` ("KMG") may multiply by powers of 1024. Null
// leaves it as it is.
static TilecStatus readNumber(Session *session, const char *what,
                              const char *text, const char *units,
                              uint64_t *number) {
  if (!text)
    return TILEC_OK;
  char *end;
  errno = 0;
  *number = strtoull(text, &end, 10);
  const char *unit = *end ? strchr(units, *end) : NULL;
  int shift = unit ? 10 * (int)(unit - units + 1) : 0;
  if (*text < '0' || *text > '9' || errno || end[unit != NULL] ||
      *number > (uint64_t)INT64_MAX >> shift)
    return REFUSE("%s must be a whole number%s, but is '%s'", what,
                  *units ? " of bytes, or one with K, M or G" : "", text);
  *number <<= shift;
  return TILEC_OK;
}

static TilecStatus readOutput(Session *session, const char *name,
                              OutputKind *kind) {
  static const char *const names[] = {"tmod", "cubin",     "ptx",   "ll",
                                      "mlir", "interface", "hints", "ptx-tmod"};
  for (*kind = 0; *kind < COUNT_OF(names); ++*kind)
    if (!name || !strcmp(name, names[*kind]))
      return TILEC_OK;
  return REFUSE("the option 'output' must be tmod, cubin, ptx, ll, mlir, "
                "ptx-tmod, interface or hints, but is '%s'",
                name);
}

static TilecStatus readTargets(Session *session, Texts named, Purpose purpose,
                               Request *request) {
  bool isModule = request->output == OutputModule;
  Text error = {0};
  FOR_EACH (name, named)
    if (!(*name = resolveTarget(*name, &error)))
      return failWith(session, TILEC_ERROR_NO_DEVICE, "%s",
                      textToArena(&error, &session->arena));
  request->targets =
      chooseTargets(&session->arena, &request->input, allOf(named), isModule);
  if (request->targets.count > 1 && !isModule &&
      request->output != OutputInterface)
    return REFUSE("only a tmod holds several targets");
  const char *first = request->targets.at[0];
  bool needsGpu = purpose == ForHost ? request->isSimulated
                                     : request->output == OutputCubin ||
                                           request->output == OutputPtx ||
                                           request->output == OutputPtxModule;
  if (findCpu(first) && needsGpu)
    return REFUSE("only a GPU has a cubin or PTX, but the target is '%s'",
                  first);
  return TILEC_OK;
}

static const char *environment(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static const char *usualCacheFolder(Arena *arena) {
  const char *own = environment("TILEC_CACHE_DIR");
  const char *caches = environment("XDG_CACHE_HOME");
  const char *home = environment("HOME");
  return own      ? own
         : caches ? arenaFormat(arena, "%s/tilec", caches)
         : home   ? arenaFormat(arena, "%s/.cache/tilec", home)
                  : NULL;
}

static TilecStatus readCache(Session *session, const Given *given,
                             Request *request) {
  const char *size = lastOf(given->cacheSize);
  const char *folder = lastOf(given->cacheFolder);
  if (folder && !*folder)
    return REFUSE("the option 'cache-folder' is empty; a 'cache-size' of 0 "
                  "turns the cache off");
  request->cacheBytes = DefaultCacheBytes;
  TRY(readNumber(session, size ? "the option 'cache-size'" : "TILEC_CACHE_SIZE",
                 size ? size : environment("TILEC_CACHE_SIZE"), "KMG",
                 &request->cacheBytes));
  if (request->cacheBytes)
    request->cacheFolder = folder ? folder : usualCacheFolder(&session->arena);
  return TILEC_OK;
}

static TilecStatus readDevice(Session *session, const Given *given,
                              Request *request) {
  const char *device = lastOf(given->device);
  request->output = OutputPtxModule;
  request->isSimulated = device && !strcmp(device, "sim");
  if (device && !request->isSimulated && strcmp(device, "interpreter") != 0 &&
      strcmp(device, "cpu") != 0)
    return REFUSE("the option 'device' must be interpreter or sim, but is '%s'",
                  device);
  return readNumber(session, "the option 'seed'", lastOf(given->seed), "",
                    &request->seed);
}

// For an option that is true by default.
static TilecStatus readIsOff(Session *session, const char *name, Texts given,
                             bool *isOff) {
  const char *text = lastOf(given);
  *isOff = text && !strcmp(text, "false");
  if (text && !*isOff && strcmp(text, "true") != 0)
    return REFUSE("the option '%s' must be true or false, but is '%s'", name,
                  text);
  return TILEC_OK;
}

static TilecStatus readOptions(Session *session, const Arguments *arguments,
                               Purpose purpose, Request *request) {
  Given given = {0};
  for (size_t i = 0; i < arguments->optionCount; i++)
    TRY(sortOption(session, arguments->options[i], purpose, &given, request));
  uint64_t warps = 0, stages = 0;
  TRY(readNumber(session, "the option 'num-warps'", lastOf(given.warps), "",
                 &warps));
  TRY(readNumber(session, "the option 'num-stages'", lastOf(given.stages), "",
                 &stages));
  bool mayVary;
  TRY(readIsOff(session, "batch-invariant", given.invariance, &mayVary));
  if (given.invariance.count && !mayVary)
    VEC_PUSH(&session->arena, given.switches, "invariant=1");
  CompileInput *input = &request->input;
  input->kernels = allOf(given.kernel);
  input->definitions = allOf(given.define);
  input->switches = allOf(given.switches);
  input->toolkitFolders = allOf(given.toolkit);
  input->triton = (TritonCall){lastOf(given.signature), lastOf(given.grid),
                               (int64_t)warps, (int64_t)stages};
  TRY(readIsOff(session, "check-defines", given.checksDefines,
                &input->allowsUnusedDefinitions));
  TRY(readIsOff(session, "fp-fusion", given.fusion,
                &input->triton.roundsEachOp));
  TRY(readIsOff(session, "import-files", given.search,
                &request->importsOnlyGiven));
  request->importFolders = allOf(given.imports);
  request->tuning = lastOf(given.tuning);
  TRY(purpose == ForHost
          ? readDevice(session, &given, request)
          : readOutput(session, lastOf(given.output), &request->output));
  TRY(readTargets(session, given.target, purpose, request));
  return readCache(session, &given, request);
}

//===--- Sources ----------------------------------------------------------===//

static TilecStatus readSource(Session *session, const TilecSource *given,
                              ModuleSource *source) {
  if (!given->path)
    return REFUSE("a source's path is null; give text a name, such as "
                  "\"kernel.tile\"");
  if (given->text) {
    *source = (ModuleSource){given->path, given->text, strlen(given->text)};
    return TILEC_OK;
  }
  Text text = {0}, error = {0};
  bool ok = readFile(given->path, MaxInputBytes, &text, &error);
  *source = (ModuleSource){given->path, .sourceLength = text.length};
  source->source = textToArena(&text, &session->arena);
  return ok ? TILEC_OK
            : failWith(session, TILEC_ERROR_FILE, "%s",
                       textToArena(&error, &session->arena));
}

TilecStatus readRequest(Session *session, const Arguments *arguments,
                        Purpose purpose, Request *request) {
  *request = (Request){0};
  if (!arguments->sourceCount || !arguments->sources)
    return REFUSE("there is no source");
  if (arguments->optionCount && !arguments->options)
    return REFUSE("the options are null, but their count is not 0");
  for (size_t i = 0; i < arguments->sourceCount; i++) {
    const TilecSource *given = &arguments->sources[i];
    ModuleSource source = {0};
    TRY(readSource(session, given, &source));
    if (given->module)
      VEC_PUSH(&session->arena, request->modules, {given->module, source});
    else if (i)
      return REFUSE("'%s' is not the first source, so it needs a module name",
                    given->path);
    if (!i)
      request->input =
          (CompileInput){source.fileName, source.source, source.sourceLength};
  }
  return readOptions(session, arguments, purpose, request);
}
