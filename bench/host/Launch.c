// Launch.c: the host's time for a launch, beside a bare cuLaunchKernel.
//
// The bare launch is of the same function, with the arguments and tensor maps
// that the runtime made for it beforehand. The runtime also asks for an early
// start, so a second peer does too. Batches are short enough never to
// fill the driver's queue.
#include "Support.h"
#include "add.h"
#include "gemm.h"

#include <stdio.h>
#include <string.h>

enum { SETS = 16, UNSEEN_SETS = 4096, BATCH = 128, ROUNDS = 101, SIDE = 256 };
enum { MAX_PARAMS = 64, MAX_PARAM_BYTES = 4096 };

static void *cuda;
static TilecStream stream;
static char *memory;

// Three buffers, at places that differ for each set.
static char *buffer(int set, int which) {
  return memory + (size_t)which * (4 << 20) + (size_t)set * 256;
}

static TilecStatus launchAdd(int set) {
  return tile_add(stream, tilecView1(buffer(set, 0), 4096),
                  tilecView1(buffer(set, 1), 4096),
                  tilecView1(buffer(set, 2), 4096));
}

static TilecStatus launchGemm(int set) {
  return tile_gemm(stream, tilecView2(buffer(set, 0), SIDE, SIDE),
                   tilecView2(buffer(set, 1), SIDE, SIDE),
                   tilecView2(buffer(set, 2), SIDE, SIDE));
}

//===--- The bare launches ------------------------------------------------===//

typedef struct {
  TilecCuFunction function;
  TilecCuLaunchConfig config;
  TilecCuLaunchAttribute attributes[2];
  void *params[MAX_PARAMS];
  _Alignas(128) char bytes[MAX_PARAM_BYTES];
} Bare;

static Bare bares[SETS], *nextBare;
static int (*launchKernel)(TilecCuFunction, unsigned, unsigned, unsigned,
                           unsigned, unsigned, unsigned, unsigned, TilecStream,
                           void **, void **);

static const TilecDriver *driver;

static int keepLaunch(const TilecCuLaunchConfig *config,
                      TilecCuFunction function, void **params, void **extra) {
  (void)extra;
  int (*describe)(TilecCuFunction, size_t, size_t *, size_t *) =
      symbolOf(cuda, "cuFuncGetParamInfo");
  Bare *bare = nextBare++;
  bare->function = function;
  bare->config = *config;
  bare->config.attrs = memcpy(bare->attributes, config->attrs,
                              config->numAttrs * sizeof *config->attrs);
  size_t offset, bytes;
  for (int i = 0; i < MAX_PARAMS && !describe(function, i, &offset, &bytes);
       i++)
    bare->params[i] = memcpy(bare->bytes + offset, params[i], bytes);
  for (unsigned i = 0; i < config->numAttrs; i++)
    if (config->attrs[i].id == TILEC_CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      fail("the variant needs clusters, which cuLaunchKernel cannot give");
  return 0;
}

static void prepareBare(TilecStatus (*launch)(int)) {
  static TilecDriver keeping;
  must(tilecGetDriver(&driver));
  keeping = *driver;
  keeping.launchKernelEx = keepLaunch;
  must(tilecSetDriver(&keeping, sizeof keeping));
  nextBare = bares;
  for (int set = 0; set < SETS; set++)
    must(launch(set));
  must(tilecSetDriver(NULL, 0));
}

static TilecStatus launchBare(int set) {
  Bare *b = &bares[set];
  mustBeZero(launchKernel(b->function, b->config.gridDimX, b->config.gridDimY,
                          b->config.gridDimZ, b->config.blockDimX, 1, 1,
                          b->config.sharedMemBytes, stream, b->params, NULL),
             "cuLaunchKernel");
  return TILEC_OK;
}

static TilecStatus launchBareEarly(int set) {
  Bare *b = &bares[set];
  mustBeZero(driver->launchKernelEx(&b->config, b->function, b->params, NULL),
             "cuLaunchKernelEx");
  return TILEC_OK;
}

//===--- Timing -----------------------------------------------------------===//

typedef struct {
  const char *name;
  TilecStatus (*launch)(int);
  int sets, next;
  double samples[ROUNDS];
} Candidate;

static void timeBatch(Candidate *c, int round) {
  // Brings back what the other candidates' calls have displaced.
  for (int set = 0; set < SETS; set++)
    must(c->launch(c->next++ % c->sets));
  must(tilecSynchronize(stream));
  double start = secondsNow();
  for (int i = 0; i < BATCH; i++)
    must(c->launch(c->next++ % c->sets));
  c->samples[round] = (secondsNow() - start) / BATCH * 1e6;
  must(tilecSynchronize(stream));
}

static void measure(const char *name, TilecStatus (*launch)(int)) {
  Candidate candidates[] = {{"tilec, 16 sets of buffers", launch, SETS},
                            {"tilec, new arguments", launch, UNSEEN_SETS},
                            {"cuLaunchKernel", launchBare, SETS},
                            {"cuLaunchKernelEx, early", launchBareEarly, SETS}};
  int count = cuda ? 4 : 2;
  if (cuda)
    prepareBare(launch);
  for (int round = 0; round < ROUNDS; round++)
    for (int i = 0; i < count; i++)
      timeBatch(&candidates[i], round);
  for (int i = 0; i < count; i++) {
    double time = median(candidates[i].samples, ROUNDS);
    printf("%-5s %-26s %6.3f us", name, candidates[i].name, time);
    if (cuda)
      printf("  %.3f x cuLaunchKernel",
             time / median(candidates[2].samples, ROUNDS));
    puts("");
  }
}

int main(int argc, char **argv) {
  if ((cuda = useDriver(argc, argv)))
    launchKernel = symbolOf(cuda, "cuLaunchKernel");
  must(tilecStreamCreate(&stream));
  must(tilecAlloc(12 << 20, (void **)&memory));
  measure("add", launchAdd);
  measure("gemm", launchGemm);
  return 0;
}
