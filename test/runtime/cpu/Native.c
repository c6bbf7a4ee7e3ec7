// Native.c: see Native.h. This is also the program that runs one group.
#include "Native.h"
#include "ModuleFormat.h"

#include <sched.h>
#include <time.h>

static const char kernels[] = "kernel k\n"
                              "  view out i64 readwrite [M]\n"
                              "  view in i64 read [N]\n"
                              "  scalar entry u64\n"
                              "  scalar data u64\n"
                              "  scalar count i64\n"
                              "  scalar clocks i64\n"
                              "  scalar room i64\n"
                              "  scalar extra i64\n"
                              "  variant only\n"
                              "    grid count, 1, 1\n"
                              "    scratch $zeros bytes extra zeroed\n"
                              "    launch jump\n"
                              "      blocks count\n"
                              "      workspace room\n"
                              "      work clocks\n"
                              "      arg scalar entry\n"
                              "      arg scalar data\n"
                              "      arg i64 out.address\n"
                              "      arg i64 in.address\n"
                              "      arg i64 $sms\n"
                              "      arg i64 $zeros\n";

NativeImage nativeImage(void) {
  NativeImage image = {
      {.entryCount = 1, .importCount = 1, .bytes = sizeof image},
      {offsetof(NativeImage, entryName), offsetof(NativeImage, code)},
      {offsetof(NativeImage, importName)},
      "jump",
      "cbrt",
#ifdef __aarch64__ // ldr x16, [x0]; ldr x16, [x16]; br x16
      {0x10, 0, 0x40, 0xF9, 0x10, 2, 0x40, 0xF9, 0, 2, 0x1F, 0xD6}
#else // mov rax, [rdi]; jmp [rax]
      {0x48, 0x8B, 0x07, 0xFF, 0x20}
#endif
  };
  memcpy(image.header.magic, CPU_IMAGE_MAGIC, sizeof image.header.magic);
  return image;
}

TilecStatus loadNative(NativeImage image, const char *target,
                       TilecModule **module) {
  typedef struct {
    ModuleHeader header;
    ImageHeader entry;
    _Alignas(MODULE_ALIGNMENT) char description[1024];
    NativeImage image;
    char zero;
  } File;
  static File file;
  file = (File){{.version = MODULE_VERSION, .bytes = sizeof file, 1},
                {.kind = IMAGE_CPU,
                 .code = {offsetof(File, image), sizeof image},
                 .description = {offsetof(File, description)}},
                .image = image};
  memcpy(file.header.magic, MODULE_MAGIC, sizeof file.header.magic);
  snprintf(file.entry.target, sizeof file.entry.target, "%s", target);
  file.entry.description.bytes =
      snprintf(file.description, sizeof file.description,
               "tilec-launch 2\ntarget %s\n%s", target, kernels);
  file.header.checksum = moduleChecksum(&file, sizeof file);
  return tilecModuleLoad(&file, sizeof file, module);
}

static TilecModule *module;

TilecStatus runBlocks(Blocks b) {
  TilecView none = tilecView1(NULL, 0);
  int64_t work = b.work ? b.work : 1000000;
  const void *args[] = {b.out.rank ? &b.out : &none,
                        b.in.rank ? &b.in : &none,
                        (const void *)&b.entry,
                        (const void *)&b.data,
                        &b.blocks,
                        &work,
                        &b.workspace,
                        &b.scratch};
  return tilecLaunch(tilecModuleKernel(module, 0), b.stream,
                     sizeof args / sizeof *args, args);
}

int32_t increment(CpuCall *call, int64_t first, int64_t end) {
  int64_t *out = pointerArg(call, ARG_OUT);
  while (first < end)
    out[first++]++;
  return 0;
}

int32_t meet(CpuCall *call, int64_t first, int64_t end) {
  enum { PATIENCE_SECONDS = 60 };
  (void)first, (void)end;
  Meeting *meeting = pointerArg(call, ARG_DATA);
  meeting->arrived++;
  for (time_t start = time(NULL); meeting->arrived < meeting->expected;
       sched_yield())
    if (time(NULL) - start > PATIENCE_SECONDS)
      return 1;
  return 0;
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } groups[] = {{"devices", testDevices},
                {"forks", testForks},
                {"launches", testLaunches},
                {"recordings", testRecordings},
                {"threads", testThreads}};
  if (!tilecCpuTarget()) {
    puts("skipped: no target suits this CPU");
    return EXIT_SKIPPED;
  }
  unsetenv("TILEC_TARGET");
  setenv("TILEC_DEVICE", "cpu", 1);
  CHECK_OK(loadNative(nativeImage(), tilecCpuTarget(), &module));
  for (size_t i = 0; argc == 2 && i < sizeof groups / sizeof *groups; i++)
    if (strcmp(argv[1], groups[i].name) == 0) {
      groups[i].run();
      tilecModuleUnload(module);
      return 0;
    }
  fprintf(stderr, "usage: %s GROUP\n", argv[0]);
  return 2;
}
