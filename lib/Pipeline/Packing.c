// Packing.c: from each target's output to the images of a module.

#include "tilec/Pipeline/Compiler.h"

#include "tilec/Emit/Emit.h"
#include "tilec/Fatbin/Fatbin.h"
#include "tilec/Hardware/Cpus.h"
#include "tilec/Target/Nvptx.h"

typedef struct {
  Arena arena;
  bool compresses;
  VEC(ModuleImage) images;
} Packer;

static void addImage(Packer *p, const CompileOutput *output, bool isPtx) {
  const Target *target = findTarget(output->target);
  const Text *own =
      isPtx && output->goal == ProduceCubin ? &output->ptx : &output->code;
  Text code = {0};
  textAppend(&code, own->data, own->length);
  FatbinTarget label = {target->capability, target->isSpecific,
                        isPtx ? output->ptxVersion : 0};
  if (isPtx && target->ptxCapability)
    retargetPtx(&code, label.capability = target->ptxCapability);
  if (p->compresses) {
    Text fatbin = {0};
    if (!isPtx)
      clearPtxInCubin(&code);
    appendFatbin(&fatbin, &code, label);
    textFree(&code);
    code = fatbin;
  }
  // Any driver of one major release of CUDA runs that release's cubins.
  ModuleImage image = {target->name,
                       isPtx,
                       .codeBytes = code.length,
                       .description = textString(&output->description),
                       .isCompressed = p->compresses,
                       .release = isPtx ? releaseForPtx(output->ptxVersion)
                                        : output->ptxasRelease / 10 * 10};
  image.code = textToArena(&code, &p->arena);
  VEC_PUSH(&p->arena, p->images, image);
}

bool packModule(const CompileOutput *outputs, intptr_t count, bool compresses,
                Text *module, Text *error) {
  Packer p = {.compresses = compresses};
  for (const CompileOutput *o = outputs; o < outputs + count; o++) {
    if (!o->code.length)
      continue;
    if (findCpu(o->target)) {
      VEC_PUSH(&p.arena, p.images,
               {o->target, false, o->code.data, o->code.length,
                textString(&o->description), .isCpu = true});
      continue;
    }
    if (o->goal == ProduceCubin)
      addImage(&p, o, false);
    // For a GPU that no cubin suits, or a driver that refuses it.
    if (o->goal == ProducePtx || o->ptx.length)
      addImage(&p, o, true);
  }
  bool ok = emitModule(p.images.at, p.images.count, module, error);
  arenaFree(&p.arena);
  return ok;
}
