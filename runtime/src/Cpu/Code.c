#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): MAP_ANONYMOUS.
#include "Code.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef struct {
  CpuImageHeader header;
  char *pages;
  void *math; // The C math library, if the image imports from it.
  void **imports;
  CpuFunction functions[];
} Code;

#define REFUSE_IMAGE() REFUSE("the image is corrupt")

static TilecCuResult mapPages(Code *code, const void *image) {
  size_t bytes = code->header.bytes;
  char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return REFUSE_NO_MEMORY();
  code->pages = memcpy(pages, image, bytes);
  if (mprotect(pages, bytes, PROT_READ | PROT_EXEC))
    return errno == ENOMEM
               ? REFUSE_NO_MEMORY()
               : REFUSE("the system forbids this process to make memory "
                        "executable");
  __builtin___clear_cache(pages, pages + bytes);
  return TILEC_CUDA_SUCCESS;
}

static TilecCuResult import(Code *code, const char *name, void **address) {
  if (!code->math && !(code->math = dlopen("libm.so.6", RTLD_NOW | RTLD_LOCAL)))
    return REFUSE("%s", dlerror());
  return (*address = dlsym(code->math, name))
             ? TILEC_CUDA_SUCCESS
             : REFUSE("the C math library lacks '%s'", name);
}

static TilecCuResult bindSymbols(Code *code) {
  const CpuImageHeader *header = &code->header;
  const CpuSymbol *symbols = (const CpuSymbol *)(code->pages + sizeof *header);
  size_t entries = header->entryCount;
  TilecCuResult result = TILEC_CUDA_SUCCESS;
  for (size_t i = 0; !result && i < entries + header->importCount; i++) {
    CpuSymbol symbol = symbols[i];
    if (symbol.code >= header->bytes || symbol.name >= header->bytes ||
        !memchr(code->pages + symbol.name, 0, header->bytes - symbol.name))
      return REFUSE_IMAGE();
    const char *name = code->pages + symbol.name;
    if (i < entries)
      code->functions[i] = (CpuFunction){
          name, (CpuEntry *)(uintptr_t)(code->pages + symbol.code),
          code->imports};
    else
      result = import(code, name, &code->imports[i - entries]);
  }
  return result;
}

TilecCuResult loadCpuCode(TilecCuLibrary *library, const void *image) {
  CpuImageHeader header;
  memcpy(&header, image, sizeof header);
  size_t entries = header.entryCount, imports = header.importCount;
  if (memcmp(header.magic, CPU_IMAGE_MAGIC, sizeof header.magic) != 0 ||
      sizeof header + (entries + imports) * sizeof(CpuSymbol) > header.bytes)
    return REFUSE_IMAGE();
  Code *code = calloc(1, sizeof *code + entries * sizeof(CpuFunction) +
                             imports * sizeof(void *));
  if (!code)
    return REFUSE_NO_MEMORY();
  code->header = header;
  code->imports = (void **)(code->functions + entries);
  TilecCuResult result = mapPages(code, image);
  if (!result)
    result = bindSymbols(code);
  if (result)
    unloadCpuCode((TilecCuLibrary)code);
  else
    *library = (TilecCuLibrary)code;
  return result;
}

TilecCuResult unloadCpuCode(TilecCuLibrary library) {
  Code *code = (Code *)library;
  if (code->pages)
    munmap(code->pages, code->header.bytes);
  if (code->math)
    dlclose(code->math);
  free(code);
  return TILEC_CUDA_SUCCESS;
}

TilecCuResult findCpuFunction(TilecCuFunction *function, TilecCuModule module,
                              const char *name) {
  Code *code = (Code *)module;
  for (uint32_t i = 0; i < code->header.entryCount; i++)
    if (strcmp(code->functions[i].name, name) == 0) {
      *function = (TilecCuFunction)&code->functions[i];
      return TILEC_CUDA_SUCCESS;
    }
  return refuse(TILEC_CUDA_ERROR_NOT_FOUND, "the image lacks it");
}
