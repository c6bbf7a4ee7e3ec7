#include "Compile.h"

#include "Cache.h"
#include "Imports.h"
#include "Key.h"
#include "Threads.h"
#include "tilec/Fusion/WholeViews.h"
#include "tilec/Pipeline/Program.h"
#include "tilec/Pipeline/Tuned.h"

#include <stdlib.h>

static bool writeInterface(Arena *arena, const Request *request,
                           const CompileInput *input, Text *code,
                           Text *messages) {
  Program program;
  TilecModule *checked = NULL;
  bool ok =
      openProgram(input, &program) &&
      checkBuildOptions(arena, &program, input->switches, request->targets) &&
      describeProgram(arena, &program, &checked, &(Ops){0});
  if (ok)
    describeKernels(arena, &program, code);
  textAppend(messages, program.messages.data, program.messages.length);
  tilecModuleUnload(checked);
  closeProgram(&program);
  return ok;
}

// Type constants are listed even if the source has errors, since an unset one
// may be the cause.
static bool writeHints(Arena *arena, const CompileInput *input, Text *code) {
  if (!isTritonFile(input->fileName))
    listTypeConstants(input->source, input->sourceLength, code);
  Program program;
  if (openProgram(input, &program))
    listWholeViews(arena, mlirModuleGetOperation(program.module), code);
  closeProgram(&program);
  return true;
}

static bool writeCode(Arena *arena, const Request *request, CompileInput *input,
                      Text *code, Text *messages) {
  static const CompileGoal goals[] = {
      [OutputModule] = ProduceCubin,  [OutputCubin] = ProduceCubin,
      [OutputPtx] = ProducePtx,       [OutputLlvmIr] = ProduceLlvmIr,
      [OutputTileIr] = ProduceTileIr, [OutputPtxModule] = ProducePtx};
  OutputKind kind = request->output;
  intptr_t count = request->targets.count;
  CompileOutput *outputs = ARENA_ARRAY(arena, CompileOutput, count);
  for (intptr_t i = 0; i < count; i++)
    outputs[i] = (CompileOutput){request->targets.at[i], goals[kind]};
  bool ok = (!request->tuning || applyTuningFile(arena, request->tuning, input,
                                                 outputs, count, messages)) &&
            compile(input, outputs, count, messages);
  Text error = {0};
  if (ok && kind != OutputModule && kind != OutputPtxModule)
    textAppend(code, outputs->code.data, outputs->code.length);
  else if (ok && !(ok = packModule(outputs, count, kind == OutputModule, code,
                                   &error)))
    textFormat(messages, "%s: error: %s\n", input->fileName,
               textToArena(&error, arena));
  for (intptr_t i = 0; i < count; i++)
    freeCompileOutput(&outputs[i]);
  return ok;
}

static bool build(Arena *arena, const Request *request, CacheEntry *entry) {
  Imports imports;
  CompileInput input = startImports(&imports, request);
  Text *code = &entry->parts[PartCode], *messages = &entry->parts[PartMessages];
  bool ok = request->output == OutputInterface
                ? writeInterface(arena, request, &input, code, messages)
            : request->output == OutputHints
                ? writeHints(arena, &input, code)
                : writeCode(arena, request, &input, code, messages);
  textAppend(&entry->parts[PartImports], imports.record.data,
             imports.record.length);
  stopImports(&imports);
  return ok;
}

static bool lookUp(const Request *request, Digest key, CacheEntry *entry) {
  const Text *imports = &entry->parts[PartImports];
  if (readCacheEntry(request->cacheFolder, key, entry) &&
      importsAreUnchanged(request, textString(imports), imports->length))
    return true;
  freeCacheEntry(entry);
  return false;
}

// A cache that does not work only costs time, so it is no error.
static void keep(Session *session, const Request *request, Digest key,
                 const CacheEntry *entry) {
  // The tuning file or the toolkit may have changed during the compile.
  Digest now;
  Text error = {0};
  if (keyOfRequest(request, &now) && sameDigest(key, now) &&
      !writeCacheEntry(request->cacheFolder, request->cacheBytes, key, entry,
                       &error))
    warnOf(session, "%s", textString(&error));
  textFree(&error);
}

static TilecStatus handOver(Session *session, const Text *bytes, bool wasCached,
                            TilecCode **code) {
  if (!(*code = malloc(sizeof(TilecCode) + bytes->length + 1)))
    return failWith(session, TILEC_ERROR_MEMORY, "out of host memory");
  void *data = memcpy(*code + 1, textString(bytes), bytes->length + 1);
  **code = (TilecCode){data, bytes->length, wasCached};
  return TILEC_OK;
}

TilecStatus obtainCode(Session *session, const Request *request,
                       TilecCode **code) {
  Digest key;
  CacheEntry entry = {0};
  bool hasCache = request->cacheFolder && keyOfRequest(request, &key);
  bool wasCached = hasCache && lookUp(request, key, &entry);
  bool ok = wasCached || build(&session->arena, request, &entry);
  textAppend(&session->messages, entry.parts[PartMessages].data,
             entry.parts[PartMessages].length);
  if (ok && hasCache && !wasCached)
    keep(session, request, key, &entry);
  TilecStatus status =
      ok ? handOver(session, &entry.parts[PartCode], wasCached, code)
         : TILEC_ERROR_COMPILE;
  freeCacheEntry(&entry);
  return status;
}

typedef struct {
  Arguments arguments;
  TilecCode **code;
} CompileCall;

static TilecStatus doCompile(Session *session, void *data) {
  CompileCall *call = data;
  if (!call->code)
    return failWith(session, TILEC_ERROR_ARGUMENT, "'code' is null");
  *call->code = NULL;
  Request request;
  TRY(readRequest(session, &call->arguments, ForCode, &request));
  return obtainCode(session, &request, call->code);
}

TilecStatus tilecCompile(size_t sourceCount, const TilecSource *sources,
                         size_t optionCount, const TilecOption *options,
                         TilecCode **code) {
  return enterCompiler(
      doCompile,
      &(CompileCall){{sourceCount, sources, optionCount, options}, code});
}

void tilecCodeFree(TilecCode *code) { free(code); }
