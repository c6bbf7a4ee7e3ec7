#include "Images.h"

#include <stdlib.h>
#include <string.h>

// PTX for later targets keeps to the instructions of this one.
enum { NEWEST_PTX_CAPABILITY = 90 };

// 89 for "sm_89"; 0 for what names no GPU.
static int capabilityOf(const char *name) {
  long number = strncmp(name, "sm_", 3) ? 0 : strtol(name + 3, NULL, 10);
  return number > 0 && number < INT16_MAX ? (int)number : 0;
}

// The limits in which a target's cards fall short of Hopper, on which its code
// may be run in their stead.
static void imposeLimits(ImageChoice *choice) {
  enum { A100_BYTES = 166912, GEFORCE_BYTES = 101376 };
  int capability = capabilityOf(choice->forced);
  int bytes = capability == 80 || capability == 87        ? A100_BYTES
              : capability / 10 == 8 || capability == 120 ? GEFORCE_BYTES
                                                          : INT32_MAX;
  if (choice->device.sharedBytes > bytes)
    choice->device.sharedBytes = bytes;
  if (capability == 120)
    choice->mostClusterBlocks = PORTABLE_CLUSTER;
}

ImageChoice startChoice(const TilecModule *module,
                        const TilecDeviceInfo *device) {
  ImageChoice choice = {module, *device, MAX_CLUSTER};
  const char *name = getenv("TILEC_TARGET");
  if (name && *name && strcmp(name, "native") != 0 &&
      isCpuTarget(name) == (device->kind == TILEC_DEVICE_CPU)) {
    choice.forced = name;
    imposeLimits(&choice);
  }
  return choice;
}

static bool runsOn(const Image *image, const TilecDeviceInfo *device) {
  const Target *target = &image->description.target;
  int capability = 10 * device->major + device->minor;
  if (target->isCpu || (device->kind == TILEC_DEVICE_SIM && !image->isPtx))
    return false;
  if (target->isSpecific)
    return capability == target->capability;
  if (image->isPtx)
    return capability >= target->capability ||
           capability >= NEWEST_PTX_CAPABILITY;
  return capability >= target->capability &&
         device->major == target->capability / 10;
}

// A module leaves a target out if an earlier one of its family serves as well.
static bool isAdmitted(const ImageChoice *choice, const Target *target) {
  if (!choice->forced || strcmp(choice->forced, target->name) == 0)
    return true;
  int capability = capabilityOf(choice->forced);
  return !target->isCpu && target->capability < capability &&
         target->capability / 10 == capability / 10;
}

static bool fitsWhole(const Description *description, int sharedBytes) {
  for (size_t i = 0; i < description->kernelCount; i++)
    for (const Variant *v = description->kernels[i]->variants; v; v = v->next)
      if ((int64_t)v->sharedBytes > sharedBytes)
        return false;
  return true;
}

// Higher is better, and 0 is of no use. The questions, most important first:
// was it made for this GPU or an earlier one? Does all of it fit? Does it spare
// the driver a compile? Is it the newest?
static int rankOf(const ImageChoice *choice, const Image *image) {
  const TilecDeviceInfo *device = &choice->device;
  const Target *target = &image->description.target;
  if (!isAdmitted(choice, target))
    return 0;
  if (device->kind == TILEC_DEVICE_CPU)
    return cpuRank(target->name);
  if (!runsOn(image, device))
    return 0;
  int age = 2 * target->capability + target->isSpecific;
  if (choice->forced)
    return 2 * age + !image->isPtx;
  return (target->capability <= 10 * device->major + device->minor) << 18 |
         fitsWhole(&image->description, device->sharedBytes) << 17 |
         !image->isPtx << 16 | age;
}

const Image *nextImage(ImageChoice *choice) {
  const Image *images = choice->module->images, *best = NULL;
  int bestRank = 0;
  for (size_t i = 0; images->code && i < choice->module->imageCount; i++) {
    int rank = choice->tried >> i & 1 ? 0 : rankOf(choice, &images[i]);
    if (rank > bestRank) {
      best = &images[i];
      bestRank = rank;
    }
  }
  if (best)
    choice->tried |= (uint64_t)1 << (best - images);
  return best;
}

TilecStatus failForNoImage(const ImageChoice *choice) {
  const TilecDeviceInfo *device = &choice->device;
  const char *forced = choice->forced;
  const Image *images = choice->module->images,
              *end = images + choice->module->imageCount;
  bool isCpu = device->kind == TILEC_DEVICE_CPU;
  if (!images->code)
    return FAIL(TILEC_ERROR_UNSUPPORTED, "the module holds no code");
  setMessage("the module has no code for %s", device->name);
  if (!isCpu)
    appendMessage(" (compute capability %d.%d)", device->major, device->minor);
  if (forced)
    appendMessage(" that matches TILEC_TARGET=%s", forced);
  for (const Image *image = images; image < end; image++)
    appendMessage("%s %s%s", image == images ? "; it has" : ",",
                  image->description.target.name,
                  image->description.target.isCpu ? ""
                  : image->isPtx                  ? " PTX"
                                                  : " cubin");
  if (!forced && isCpu)
    appendMessage("; --target cpu adds code for x86-64 with AVX2, and AArch64");
  if (!forced && device->kind == TILEC_DEVICE_SIM)
    appendMessage("; the simulator runs PTX, which --target sm_80 adds");
  return TILEC_ERROR_UNSUPPORTED;
}

void appendNeededDriver(const ImageChoice *choice) {
  int needed = 0, version = choice->device.driverVersion;
  for (size_t i = 0; i < choice->module->imageCount; i++) {
    int release = choice->module->images[i].release;
    if (choice->tried >> i & 1 && (!needed || release < needed))
      needed = release;
  }
  if (choice->device.kind != TILEC_DEVICE_GPU ||
      (needed && version >= needed / 10 * 1000 + needed % 10 * 10))
    return;
  if (needed)
    appendMessage("; it needs a driver for CUDA %d.%d or later", needed / 10,
                  needed % 10);
  else
    appendMessage("; it may need a driver as new as the toolkit that built it");
  if (version)
    appendMessage(", and this one is for CUDA %d.%d", version / 1000,
                  version % 1000 / 10);
}
