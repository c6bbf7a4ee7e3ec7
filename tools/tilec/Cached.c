#include "Cached.h"

#include "tilec_compiler.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef VEC(TilecOption) Options;

bool canUseCache(const CommandLine *line, const CompileInput *input) {
  const char *folder = getenv("TILEC_CACHE_DIR");
  bool watchesPasses = line->pipeline || line->plugins.count || line->dump ||
                       line->verbose || isIrFile(input->fileName);
  // The library takes a C string, so it would miss an error at a zero byte.
  return folder && *folder && !watchesPasses &&
         strlen(input->source) == input->sourceLength;
}

static void addEach(Arena *arena, Options *options, const char *name,
                    Words values) {
  FOR_EACH (value, values)
    VEC_PUSH(arena, *options, {name, *value});
}

static void addTritonCall(Arena *arena, Options *options, TritonCall call) {
  VEC_PUSH(arena, *options, {"signature", call.signature});
  VEC_PUSH(arena, *options, {"grid", call.grid});
  VEC_PUSH(arena, *options,
           {"num-warps", arenaFormat(arena, "%" PRId64, call.warps)});
  VEC_PUSH(arena, *options,
           {"num-stages", arenaFormat(arena, "%" PRId64, call.stages)});
}

bool compileCached(Arena *arena, const CommandLine *line,
                   const CompileInput *input, CompileOutput *output,
                   Text *module) {
  if (!output->target)
    output->target = defaultTarget()->name;
  Options options = {0};
  VEC_PUSH(arena, options, {"target", output->target});
  VEC_PUSH(arena, options,
           {"output", output->goal == ProducePtx ? "ptx-tmod" : "tmod"});
  VEC_PUSH(arena, options, {"tuning", line->tuning});
  addEach(arena, &options, "kernel", line->kernels);
  addEach(arena, &options, "define", line->definitions);
  addEach(arena, &options, "switch", line->switches);
  addEach(arena, &options, "import-folder", line->moduleFolders);
  if (isTritonFile(input->fileName))
    addTritonCall(arena, &options, input->triton);

  TilecCode *code;
  bool ok = tilecCompile(1, &(TilecSource){input->fileName, input->source},
                         options.count, options.at, &code) == TILEC_OK;
  if (ok)
    textAppend(module, code->data, code->bytes);
  tilecCodeFree(code);
  Text messages = {0};
  textFormat(&messages, "%s", tilecCompilerMessages());
  return showMessages(&messages, ok);
}
