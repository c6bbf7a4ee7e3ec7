// Tuning.c: listKernels gives choices that lowerSource takes back.
#include "tilec/Frontend/Frontend.h"
#include "tilec/IR/Context.h"

#include <stdio.h>
#include <string.h>

static const char source[] =
    "@kernel(grid=(1,))\n"
    "def plain(): pass\n"
    "@kernel(grid=(1,))\n"
    "def tuned(FIXED: const = tune(1, 2), INDEX: const = 0,\n"
    "          A: const = tune(2**7, -1, 0xFFFFFFFFFFFFFFFF, 0.1, 2.0, -inf,\n"
    "                          True, bf16, None),\n"
    "          B: const = tune('x', 'a\"\\\\\\n')):\n"
    "    assert A is (128, -1, 0xFFFFFFFFFFFFFFFF, 0.1, 2.0, -inf,\n"
    "                 True, bf16, None)[INDEX]\n"
    "    assert B == 'a\"\\\\\\n'\n";

static int failures;

static void check(bool holds, const char *what) {
  if (!holds)
    fprintf(stderr, "failed: %s\n", what);
  failures += !holds;
}

static void checkChoices(MlirContext context, Arena *arena,
                         const KernelSummary *kernel) {
  const TunedConstant *a = &kernel->tuned.at[0], *b = &kernel->tuned.at[1];
  check(a->choices.count == 9 && b->choices.count == 2,
        "every choice is listed");
  for (int i = 0; i < a->choices.count; i++) {
    const char *definitions[] = {
        arenaFormat(arena, "INDEX=%d", i),
        arenaFormat(arena, "%s=%s", a->name, a->choices.at[i]),
        arenaFormat(arena, "%s=%s", b->name, b->choices.at[1])};
    MlirModule module =
        lowerSource(context, &(FrontendOptions){"t.tile",
                                                source,
                                                strlen(source),
                                                {&kernel->name, 1},
                                                definitions,
                                                3});
    check(module.ptr, definitions[1]);
    if (module.ptr)
      mlirModuleDestroy(module);
  }
}

int main(void) {
  MlirContext context = createContext();
  Arena arena = {0};
  KernelSummaries kernels;
  FrontendOptions options = {
      "t.tile", source, strlen(source), {0}, (const char *[]){"FIXED=2"}, 1};
  bool isListed = listKernels(context, &options, &arena, &kernels) &&
                  kernels.count == 2 && !kernels.at[0].tuned.count &&
                  kernels.at[1].tuned.count == 2;
  check(isListed,
        "both kernels are listed, without the constant that -D fixes");
  if (isListed)
    checkChoices(context, &arena, &kernels.at[1]);
  arenaFree(&arena);
  mlirContextDestroy(context);
  return failures != 0;
}
