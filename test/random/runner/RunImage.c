// RunImage.c: runs a module's only kernel on the CPU, for cpu.py.
//
//   run-image MODULE MEMORY ADDRESS ARGUMENTS THREADS
//
// The file MEMORY is mapped at ADDRESS, and changed in place. ARGUMENTS holds
// what tilecLaunchBounded takes, in slots of 128 bytes. It prints the variant.
// With no arguments, it prints the best target for this CPU.
#include "../../runtime/Check.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum { SLOT_BYTES = 128, MAX_ARGUMENTS = 128 };

static char *map(const char *path, void *address) {
  int file = open(path, O_RDWR);
  struct stat status;
  CHECK(file >= 0 && !fstat(file, &status));
  char *memory = mmap(address, status.st_size, PROT_READ | PROT_WRITE,
                      MAP_SHARED, file, 0);
  CHECK(memory != MAP_FAILED && (!address || memory == address));
  return memory;
}

static void must(TilecStatus status) {
  if (status == TILEC_OK)
    return;
  fprintf(stderr, "error: %s\n", tilecErrorMessage());
  exit(1);
}

int main(int argc, char **argv) {
  if (argc == 1)
    return !tilecCpuTarget() || puts(tilecCpuTarget()) < 0;
  CHECK(argc == 6);
  map(argv[2], (void *)(uintptr_t)strtoull(argv[3], NULL, 0));
  const char *slots = map(argv[4], NULL), *variant;
  TilecModule *module;
  const TilecKernel *kernel;
  must(tilecSetThreads((int)strtol(argv[5], NULL, 10)));
  must(tilecModuleLoadFile(argv[1], &module));
  must(tilecModuleFind(module, NULL, &kernel));
  const void *args[MAX_ARGUMENTS];
  size_t count = kernel->paramCount;
  for (size_t i = 0; i < count; i++)
    args[i] = slots + i * SLOT_BYTES;
  must(tilecPickVariantBounded(kernel, tilecCpuStream(), count, args, NULL,
                               &variant));
  must(tilecLaunchBounded(kernel, tilecCpuStream(), count, args));
  printf("variant %s\n", variant);
  tilecModuleUnload(module);
}
