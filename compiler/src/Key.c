#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): dl_iterate_phdr.
#include "Key.h"

#include "tilec/Target/Toolkit.h"

#include <link.h>
#include <stdio.h>
#include <sys/stat.h>

//===--- This build -------------------------------------------------------===//

// The linker's hash of the library, which covers its LLVM too.
typedef struct {
  const char *bytes;
  size_t length;
} BuildId;

static void readNotes(const char *note, const ElfW(Phdr) * segment,
                      BuildId *id) {
  size_t mask = segment->p_align > 4 ? 7 : 3;
  const char *end = note + segment->p_memsz;
  for (ElfW(Nhdr) header; note + sizeof(header) <= end;) {
    memcpy(&header, note, sizeof(header));
    const char *name = note + sizeof(header);
    const char *data =
        note + ((sizeof(header) + header.n_namesz + mask) & ~mask);
    if (header.n_type == NT_GNU_BUILD_ID && header.n_namesz == sizeof("GNU") &&
        !strcmp(name, "GNU"))
      *id = (BuildId){data, header.n_descsz};
    note = data + ((header.n_descsz + mask) & ~mask);
  }
}

static int visitObject(struct dl_phdr_info *object, size_t size, void *id) {
  (void)size;
  const ElfW(Phdr) *segments = object->dlpi_phdr;
  uintptr_t here = (uintptr_t)visitObject - object->dlpi_addr;
  bool isOurs = false;
  for (int i = 0; i < object->dlpi_phnum; i++)
    isOurs |= segments[i].p_type == PT_LOAD &&
              here - segments[i].p_vaddr < segments[i].p_memsz;
  for (int i = 0; isOurs && i < object->dlpi_phnum; i++)
    if (segments[i].p_type == PT_NOTE)
      readNotes((const char *)(object->dlpi_addr + segments[i].p_vaddr),
                &segments[i], id);
  return isOurs;
}

//===--- Files ------------------------------------------------------------===//

// Hashing all of ptxas would take as long as a compile, so past `limit` bytes a
// file's size and time stand for the rest.
static void hashFile(Hasher *hasher, const char *path, size_t limit) {
  FILE *file = path ? fopen(path, "rbe") : NULL;
  char piece[1 << 16];
  for (size_t total = 0; file && !feof(file) && !ferror(file);) {
    struct stat status;
    if (total >= limit && !fstat(fileno(file), &status)) {
      int64_t facts[] = {status.st_size, status.st_mtim.tv_sec,
                         status.st_mtim.tv_nsec};
      hashField(hasher, facts, sizeof(facts));
      break;
    }
    size_t length = fread(piece, 1, sizeof(piece), file);
    hashField(hasher, piece, length);
    total += length;
  }
  hashString(hasher, file ? "end" : "missing");
  if (file)
    fclose(file);
}

static void hashToolkitFile(Hasher *hasher, const Request *request,
                            ToolkitFile file, size_t limit) {
  Arena arena = {0};
  Text ignored = {0};
  hashFile(hasher,
           findInToolkit(&arena, file, request->input.toolkitFolders, &ignored),
           limit);
  textFree(&ignored);
  arenaFree(&arena);
}

//===--- The key ----------------------------------------------------------===//

bool keyOfRequest(const Request *request, Digest *key) {
  enum { PtxasHead = 64 << 10, WholeFile = 256 << 20 };
  BuildId id = {0};
  dl_iterate_phdr(visitObject, &id);
  if (!id.length)
    return false;
  Hasher hasher;
  startHash(&hasher);
  hashField(&hasher, id.bytes, id.length);
  OutputKind output = request->output;
  int64_t shape[] = {output, request->modules.count,
                     request->keyedOptions.count};
  hashField(&hasher, shape, sizeof(shape));
  hashString(&hasher, request->input.fileName);
  hashField(&hasher, request->input.source, request->input.sourceLength);
  FOR_EACH (module, request->modules) {
    hashString(&hasher, module->name);
    hashString(&hasher, module->source.fileName);
    hashField(&hasher, module->source.source, module->source.sourceLength);
  }
  FOR_EACH (option, request->keyedOptions) {
    hashString(&hasher, option->name);
    hashString(&hasher, option->value);
  }
  FOR_EACH (target, request->targets) // "native" differs between machines.
    hashString(&hasher, *target ? *target : "");
  hashFile(&hasher, request->tuning, WholeFile);
  if (output != OutputTileIr && output != OutputInterface &&
      output != OutputHints)
    hashToolkitFile(&hasher, request, ToolkitLibdevice, WholeFile);
  if (output == OutputModule || output == OutputCubin)
    hashToolkitFile(&hasher, request, ToolkitPtxas, PtxasHead);
  *key = finishHash(&hasher);
  return true;
}
