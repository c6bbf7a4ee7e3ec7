// Module.c: read modules from memory, and answer questions on them.
#include "Module.h"
#include "CpuImage.h"
#include "ModuleFormat.h"
#include "Replay.h"
#include "tilec_inspect.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define CORRUPT(...)                                                           \
  FAIL(TILEC_ERROR_MODULE, "the module is corrupt: " __VA_ARGS__)

static TilecStatus allocImages(TilecModule *module, size_t count) {
  module->images = regionAlloc(&module->region, count * sizeof(Image));
  module->imageCount = count;
  return module->images ? TILEC_OK : FAIL_NO_MEMORY();
}

static bool haveSameKernels(const Description *a, const Description *b) {
  if (a->kernelCount != b->kernelCount)
    return false;
  for (size_t i = 0; i < a->kernelCount; i++) {
    const Kernel *x = a->kernels[i], *y = b->kernels[i];
    if (x->interfaceBytes != y->interfaceBytes ||
        memcmp(x->interface, y->interface, x->interfaceBytes) != 0)
      return false;
  }
  return true;
}

static TilecStatus describeImage(TilecModule *module, Image *image,
                                 const char *text) {
  Description *description = &image->description;
  TRY(parseDescription(&module->region, text, description));
  if (image->code && !description->target.name)
    return CORRUPT("a launch description names no target");
  if (!haveSameKernels(description, &module->images->description))
    return CORRUPT("its images declare different kernels");
  for (size_t i = 0; i < description->kernelCount; i++)
    description->kernels[i]->module = module;
  return TILEC_OK;
}

//===--- The three kinds of input -----------------------------------------===//

typedef TilecStatus Format(TilecModule *module, const char *file, size_t bytes);

static TilecStatus readText(TilecModule *module, const char *file,
                            size_t bytes) {
  (void)bytes;
  TRY(allocImages(module, 1));
  return describeImage(module, module->images, file);
}

static TilecStatus readCubin(TilecModule *module, const char *file,
                             size_t bytes) {
  const char *description = NULL;
  TRY(findCubinDescription(file, bytes, &description));
  TRY(allocImages(module, 1));
  module->images->code = file;
  TRY(describeImage(module, module->images, description));
  return module->images->description.target.isCpu
             ? CORRUPT("a cubin is described for a CPU")
             : TILEC_OK;
}

static TilecStatus checkHeader(const char *file, size_t bytes,
                               ModuleHeader *header) {
  if (bytes < sizeof *header)
    return FAIL(TILEC_ERROR_MODULE,
                "the module is cut short: it ends inside its header");
  memcpy(header, file, sizeof *header);
  if (header->version > MODULE_VERSION)
    return FAIL(TILEC_ERROR_MODULE,
                "the module's version is %" PRIu32
                ", but this runtime reads up to %d: update it",
                header->version, MODULE_VERSION);
  if (bytes != header->bytes)
    return FAIL(TILEC_ERROR_MODULE,
                "the module is %s: it has %zu bytes, but should have %" PRIu64,
                bytes < header->bytes ? "cut short" : "too long", bytes,
                header->bytes);
  if (!header->version || header->checksum != moduleChecksum(file, bytes))
    return CORRUPT("its checksum does not match");
  if (!header->imageCount || header->imageCount > MODULE_MAX_IMAGES ||
      header->imageCount * sizeof(ImageHeader) > bytes - sizeof *header)
    return CORRUPT("it claims %" PRIu64 " images", header->imageCount);
  return TILEC_OK;
}

static bool isSpan(ModuleSpan span, const char *file, size_t bytes) {
  return span.offset % MODULE_ALIGNMENT == 0 && span.offset < bytes &&
         span.bytes < bytes - span.offset && !file[span.offset + span.bytes];
}

static bool holdsItsKind(const ImageHeader *entry, const Image *image) {
  // The driver takes a fat binary's length from its header.
  uint64_t fatbin[2] = {0};
  if (entry->isCompressed && entry->code.bytes >= sizeof fatbin)
    memcpy(fatbin, image->code, sizeof fatbin);
  if (entry->isCompressed)
    return entry->kind <= IMAGE_PTX && !image->description.target.isCpu &&
           fatbin[1] == entry->code.bytes - sizeof fatbin;
  if (!image->description.target.isCpu)
    return entry->kind <= IMAGE_PTX;
  CpuImageHeader header;
  if (entry->kind != IMAGE_CPU || entry->code.bytes < sizeof header)
    return false;
  memcpy(&header, image->code, sizeof header);
  return header.bytes == entry->code.bytes;
}

static TilecStatus readTmod(TilecModule *module, const char *file,
                            size_t bytes) {
  ModuleHeader header;
  TRY(checkHeader(file, bytes, &header));
  TRY(allocImages(module, header.imageCount));
  uint64_t describedAt = 0;
  for (size_t i = 0; i < header.imageCount; i++) {
    ImageHeader entry;
    memcpy(&entry, file + sizeof header + i * sizeof entry, sizeof entry);
    if (!isSpan(entry.code, file, bytes) ||
        !isSpan(entry.description, file, bytes))
      return CORRUPT("the entry for image %zu is not valid", i);
    Image *image = &module->images[i];
    image->isPtx = entry.kind == IMAGE_PTX;
    image->code = file + entry.code.offset;
    image->release = entry.release;
    // A cubin and its PTX share a description.
    if (i && entry.description.offset == describedAt)
      image->description = image[-1].description;
    else
      TRY(describeImage(module, image, file + entry.description.offset));
    describedAt = entry.description.offset;
    if (!holdsItsKind(&entry, image))
      return CORRUPT("the entry for image %zu is not valid", i);
    if (entry.target[sizeof entry.target - 1] ||
        strcmp(entry.target, image->description.target.name) != 0)
      return CORRUPT("image %zu is described for another target", i);
  }
  return TILEC_OK;
}

static bool startsAs(const char *file, size_t bytes, const char *magic) {
  size_t length = strlen(magic);
  return memcmp(file, magic, bytes < length ? bytes : length) == 0;
}

// Goes by the first bytes, however few there are.
static TilecStatus findFormat(const char *file, size_t bytes, Format **format) {
  if (!bytes)
    return FAIL(TILEC_ERROR_MODULE, "the module is empty");
  if (startsAs(file, bytes, MODULE_MAGIC))
    *format = readTmod;
  else if (startsAs(file, bytes, "\177ELF"))
    *format = readCubin;
  else
    return FAIL(TILEC_ERROR_MODULE, "this is neither a .tmod nor a .cubin");
  return TILEC_OK;
}

//===--- Loading ----------------------------------------------------------===//

static TilecStatus makeModule(Format *format, const void *data, size_t bytes,
                              bool isCopied, TilecModule **result) {
  TilecModule *module = calloc(1, sizeof *module);
  if (!module)
    return FAIL_NO_MEMORY();
  if (isCopied) {
    void *copy = regionAlloc(&module->region, bytes);
    data = copy ? memcpy(copy, data, bytes) : NULL;
  }
  TilecStatus status = data ? format(module, data, bytes) : FAIL_NO_MEMORY();
  if (status == TILEC_OK)
    *result = module;
  else
    tilecModuleUnload(module);
  return status;
}

TilecStatus checkModuleStart(const char *file, size_t bytes) {
  return findFormat(file, bytes, &(Format *){0});
}

TilecStatus openModule(const void *data, size_t bytes, bool isCopied,
                       TilecModule **module) {
  Format *format = NULL;
  TRY(findFormat(data, bytes, &format));
  return makeModule(format, data, bytes, isCopied, module);
}

TilecStatus tilecModuleDescribe(const char *description, TilecModule **module) {
  REQUIRE(module);
  *module = NULL;
  REQUIRE(description);
  return makeModule(readText, description, strlen(description) + 1, true,
                    module);
}

TilecStatus tilecEmbeddedModule(TilecEmbedded *embedded,
                                const TilecModule **module) {
  REQUIRE(embedded);
  REQUIRE(module);
  // The field is a plain pointer because C99 and C++ declare it.
  *module = __atomic_load_n(&embedded->module, __ATOMIC_ACQUIRE);
  if (*module)
    return TILEC_OK;
  REQUIRE(embedded->data);
  TilecModule *mine = NULL, *first = NULL;
  TRY(openModule(embedded->data, embedded->bytes, false, &mine));
  // Threads that race here each read a copy, and all but one drop theirs.
  if (__atomic_compare_exchange_n(&embedded->module, &first, mine, false,
                                  __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
    first = mine;
  else
    tilecModuleUnload(mine);
  *module = first;
  return TILEC_OK;
}

void tilecModuleUnload(TilecModule *module) {
  if (!module)
    return;
  forgetReplays(module);
  unloadInstances(module);
  regionFree(&module->region);
  free(module);
}

//===--- Questions --------------------------------------------------------===//

size_t tilecModuleKernelCount(const TilecModule *module) {
  return module ? module->images->description.exportedCount : 0;
}

const TilecKernel *tilecModuleKernel(const TilecModule *module, size_t index) {
  if (!module || index >= tilecModuleKernelCount(module))
    return NULL;
  return module->images->description.exported[index];
}

TilecStatus tilecModuleFind(const TilecModule *module, const char *name,
                            const TilecKernel **kernel) {
  REQUIRE(kernel);
  *kernel = NULL;
  REQUIRE(module);
  size_t count = tilecModuleKernelCount(module);
  for (size_t i = 0; i < count; i++) {
    const TilecKernel *candidate = tilecModuleKernel(module, i);
    if (name ? strcmp(candidate->name, name) == 0 : count == 1) {
      *kernel = candidate;
      return TILEC_OK;
    }
  }
  if (name)
    setMessage("the module has no kernel '%s'; it has", name);
  else
    setMessage("name one of the module's kernels:");
  for (size_t i = 0; i < count; i++)
    appendMessage("%s '%s'", i ? "," : "", tilecModuleKernel(module, i)->name);
  return TILEC_ERROR_ARGUMENT;
}
