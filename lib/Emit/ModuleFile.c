// ModuleFile.c: write a .tmod. The same images always give the same bytes.
#include "ModuleFormat.h"
#include "tilec.h"
#include "tilec/Emit/Emit.h"

#include <string.h>

// Appends the data, aligned and followed by a zero.
static ModuleSpan appendSpan(Text *file, const void *data, size_t bytes) {
  static const char zeros[MODULE_ALIGNMENT];
  textAppend(file, zeros, -file->length % MODULE_ALIGNMENT);
  ModuleSpan span = {file->length, bytes};
  textAppend(file, data, bytes);
  textAppend(file, zeros, 1);
  return span;
}

static void layOut(const ModuleImage *images, intptr_t count, Text *file) {
  ModuleHeader header = {.version = MODULE_VERSION, .imageCount = count};
  ImageHeader entries[MODULE_MAX_IMAGES] = {0};
  textAppend(file, &header, sizeof header);
  textAppend(file, entries, count * sizeof *entries);
  for (intptr_t i = 0; i < count; i++) {
    const ModuleImage *image = &images[i];
    ImageHeader *entry = &entries[i];
    memcpy(entry->target, image->target,
           strnlen(image->target, sizeof entry->target - 1));
    entry->kind = image->isCpu   ? IMAGE_CPU
                  : image->isPtx ? IMAGE_PTX
                                 : IMAGE_CUBIN;
    entry->isCompressed = image->isCompressed;
    entry->release = image->release;
    entry->description =
        i && !strcmp(image->description, image[-1].description)
            ? entry[-1].description
            : appendSpan(file, image->description, strlen(image->description));
    intptr_t same = 0;
    while (images[same].codeBytes != image->codeBytes ||
           memcmp(images[same].code, image->code, image->codeBytes) != 0)
      same++;
    entry->code = same < i ? entries[same].code
                           : appendSpan(file, image->code, image->codeBytes);
  }
  memcpy(header.magic, MODULE_MAGIC, sizeof header.magic);
  header.bytes = file->length;
  memcpy(file->data, &header, sizeof header);
  memcpy(file->data + sizeof header, entries, count * sizeof *entries);
  header.checksum = moduleChecksum(file->data, file->length);
  memcpy(file->data, &header, sizeof header);
}

bool emitModule(const ModuleImage *images, intptr_t count, Text *module,
                Text *error) {
  if (count < 1 || count > MODULE_MAX_IMAGES) {
    textFormat(error, "a module holds 1 to %d images, but got %jd",
               MODULE_MAX_IMAGES, (intmax_t)count);
    return false;
  }
  Text file = {0};
  layOut(images, count, &file);
  TilecModule *loaded;
  bool valid = tilecModuleLoad(file.data, file.length, &loaded) == TILEC_OK;
  if (valid)
    textAppend(module, file.data, file.length);
  else
    textFormat(error, "%s", tilecErrorMessage());
  tilecModuleUnload(loaded);
  textFree(&file);
  return valid;
}
