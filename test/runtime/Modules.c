// Modules.c: whole, cut, corrupt and newer files, and names for C functions.
#include "Fixtures.h"
#include "ModuleFormat.h"
#include "tilec/Support/File.h"

#include <elf.h>
#include <unistd.h>

// Loads from a block of exactly that size, so that a sanitizer sees overruns,
// and uses what it loaded.
static TilecStatus tryBytes(const void *data, size_t bytes) {
  void *copy = memcpy(malloc(bytes ? bytes : 1), data, bytes);
  TilecModule *module;
  TilecStatus status = tilecModuleLoad(copy, bytes, &module);
  free(copy);
  CHECK(status == (module ? TILEC_OK : TILEC_ERROR_MODULE));
  const TilecKernel *kernel = tilecModuleKernel(module, 0);
  TilecView view = tilecView2(MEMORY, 64, 64);
  if (kernel && kernel->paramCount == 4 &&
      kernel->params[3]->kind == TILEC_PARAM_SCALAR)
    tilecCheckCall(kernel, ARGS(&view, &view, &view, NULL), NULL, NULL);
  tilecModuleUnload(module);
  return status;
}

static void seal(char *file, size_t bytes) {
  ((ModuleHeader *)file)->checksum = moduleChecksum(file, bytes);
}

// Random damage gives a module or a refusal, and both must occur.
static void mutate(const Text *file, bool isTmod) {
  uint64_t random = 1;
  int loaded = 0, rounds = 4000;
  char *copy = malloc(file->length);
  for (int round = 0; round < rounds; round++) {
    memcpy(copy, file->data, file->length);
    for (int edits = 1 + round % 3; edits; edits--) {
      size_t at = nextRandom(&random) % file->length;
      uint64_t pick = nextRandom(&random);
      copy[at] = (char)(round % 2 ? (int)pick : copy[pick % file->length]);
    }
    if (isTmod)
      seal(copy, file->length);
    loaded += tryBytes(copy, file->length) == TILEC_OK;
  }
  CHECK(loaded > 0 && loaded < rounds);
  free(copy);
}

static void testTmod(Text *file) {
  CHECK_OK(tryBytes(file->data, file->length));
  CHECK_FAILS(MODULE, "is empty", tryBytes("", 0));
  CHECK_FAILS(MODULE, "neither a .tmod nor a .cubin", tryBytes("@kernel", 7));
  CHECK_FAILS(MODULE, "too long", tryBytes(file->data, file->length + 1));
  for (size_t bytes = 1; bytes < file->length; bytes++)
    CHECK_FAILS(MODULE, "cut short", tryBytes(file->data, bytes));
  for (size_t at = 0; at < file->length; at++) {
    file->data[at] ^= 1 << at % 8;
    CHECK_FAILS(MODULE, at >= 24 ? "checksum" : "",
                tryBytes(file->data, file->length));
    file->data[at] ^= 1 << at % 8;
  }
  mutate(file, true);
  ((ModuleHeader *)file->data)->version = 3;
  CHECK_FAILS(MODULE, "version is 3, but this runtime reads up to 2",
              tryBytes(file->data, file->length));
  ((ModuleHeader *)file->data)->version = 2;
  // CRC-32's published check value.
  CHECK(moduleChecksum("................123456789", 25) == 0xcbf43926);
}

typedef struct {
  Elf64_Ehdr header;
  char names[16], data[2048];
  Elf64_Sym symbols[2];
  Elf64_Shdr sections[4];
} SmallCubin;

#define SECTION(type, field)                                                   \
  .sh_type = (type), .sh_offset = offsetof(SmallCubin, field),                 \
  .sh_size = sizeof(((SmallCubin *)NULL)->field)

static void testCubin(const char *description) {
  SmallCubin cubin = {.header = {.e_ident = "\177ELF\2\1\1",
                                 .e_machine = 190,
                                 .e_shoff = offsetof(SmallCubin, sections),
                                 .e_shentsize = sizeof(Elf64_Shdr),
                                 .e_shnum = 4},
                      .names = "\0tilec_launch",
                      .symbols[1] = {.st_name = 1,
                                     .st_shndx = 3,
                                     .st_value = 8,
                                     .st_size = strlen(description) + 1},
                      .sections = {{0},
                                   {SECTION(SHT_STRTAB, names)},
                                   {SECTION(SHT_SYMTAB, symbols), .sh_link = 1},
                                   {SECTION(SHT_PROGBITS, data)}}};
  snprintf(cubin.data + 8, sizeof cubin.data - 8, "%s", description);
  CHECK_OK(tryBytes(&cubin, sizeof cubin));
  for (size_t bytes = 1; bytes < sizeof cubin; bytes++)
    CHECK_FAILS(MODULE, "cut short", tryBytes(&cubin, bytes));
  mutate(&(Text){(char *)&cubin, sizeof cubin}, false);
  cubin.symbols[1].st_size--;
  CHECK_FAILS(MODULE, "does not end", tryBytes(&cubin, sizeof cubin));
  cubin.symbols[1].st_value = UINT64_MAX - 4;
  CHECK_FAILS(MODULE, "outside its section", tryBytes(&cubin, sizeof cubin));
  cubin.names[1] = 'f';
  CHECK_FAILS(MODULE, "tilec did not make it", tryBytes(&cubin, sizeof cubin));
  cubin.header.e_machine = EM_X86_64;
  CHECK_FAILS(MODULE, "not a cubin", tryBytes(&cubin, sizeof cubin));
}

static void testFiles(Arena *arena) {
  // Larger than the reader's first buffer.
  ModuleImage image = fakeImage(arena, "sm_80", true, gemmDescription);
  image.code = arenaAlloc(arena, image.codeBytes = 200000);
  Text file = {0}, error = {0};
  CHECK(emitModule(&image, 1, &file, &error));
  const char *path = arenaFormat(arena, "a module %d.tmod", (int)getpid());
  TilecModule *module;
  CHECK(writeFile(path, file.data, file.length, &error));
  CHECK_OK(tilecModuleLoadFile(path, &module));
  CHECK_TEXT(tilecModuleKernel(module, 0)->name, "gemm");
  tilecModuleUnload(module);
  CHECK(writeFile(path, file.data, 100000, &error));
  CHECK_FAILS(MODULE, ".tmod: the module is cut short: it has 100000 bytes",
              tilecModuleLoadFile(path, &module));
  CHECK(!remove(path));
  CHECK_FAILS(FILE, "No such file", tilecModuleLoadFile(path, &module));
  CHECK_FAILS(FILE, "Is a directory", tilecModuleLoadFile(".", &module));
  CHECK_FAILS(MODULE, "neither", tilecModuleLoadFile("/dev/zero", &module));
  textFree(&file);
}

static void notWritten(const ModuleImage *images, int count, const char *why) {
  Text file = {0}, error = {0};
  CHECK(!emitModule(images, count, &file, &error) && !file.length);
  CHECK(strstr(error.data, why) != NULL);
  textFree(&error);
}

static void testWriter(Arena *arena) {
  ModuleImage images[] = {
      fakeImage(arena, "sm_80", true, gemmDescription),
      fakeImage(arena, "sm_80", false, "kernel gemm\ngrid 1")};
  notWritten(images, 0, "1 to 64 images");
  notWritten(images, 2, "different kernels");
  images[0].target = "sm_90a";
  notWritten(images, 1, "another target");
}

static void notNamed(const Text *file, const char *symbol, const char *why) {
  Text source = {0}, header = {0}, error = {0};
  CHECK(!emitCSource(file, (CSourceOptions){"k.h", symbol}, &source, &header,
                     &error));
  CHECK(!source.length && !header.length && strstr(error.data, why));
  textFree(&error);
}

static void testSymbols(Arena *arena, const Text *file) {
  notNamed(file, "", "must be a letter");
  notNamed(file, "f(); int g", "must be a letter");
  notNamed(file, "2fast", "must be a letter");
  notNamed(file, "class", "C or C++ reserves it");
  notNamed(file, "size_t", "C or C++ reserves it");
  notNamed(file, "tilecLaunch", "the runtime reserves");
  ModuleImage two =
      fakeImage(arena, "sm_80", true, "kernel a\ngrid 1\nkernel b\ngrid 1");
  Text both = {0}, error = {0};
  CHECK(emitModule(&two, 1, &both, &error));
  notNamed(&both, "f", "several kernels");
  textFree(&both);
}

void testModules(void) {
  Arena arena = {0};
  Text file = {0}, error = {0};
  ModuleImage images[] = {fakeImage(&arena, "sm_90a", false, gemmDescription),
                          fakeImage(&arena, "sm_80", true, gemmDescription)};
  CHECK(emitModule(images, 2, &file, &error));
  testTmod(&file);
  testCubin(images[0].description);
  testFiles(&arena);
  testWriter(&arena);
  testSymbols(&arena, &file);
  textFree(&file);
  arenaFree(&arena);
}
