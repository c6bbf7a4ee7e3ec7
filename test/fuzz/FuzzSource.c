// FuzzSource.c: any bytes give either valid IR or an error message.
#include "Fuzzer.h"

#include "tilec/Frontend/Frontend.h"
#include "tilec/IR/Context.h"
#include "tilec/IR/Diagnostics.h"

#include <string.h>

// Triton source starts with the line "#py KERNEL SIGNATURE".
static void readTritonCall(Arena *arena, FrontendOptions *options) {
  static const char mark[] = "#py ";
  char *line = arenaString(arena, options->source, options->sourceLength);
  line[strcspn(line, "\n")] = 0;
  char *space = strncmp(line, mark, strlen(mark))
                    ? NULL
                    : strchr(line + strlen(mark), ' ');
  if (!space)
    return;
  *space = 0;
  options->fileName = "fuzz.py";
  const char **name = ARENA_NEW(arena, const char *);
  *name = line + strlen(mark);
  options->kernels = (Strings){name, 1};
  options->triton.signature = space + 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // A context is slow to make, but never frees a name or a location.
  enum { InputsPerContext = 200 };
  static MlirContext context;
  static unsigned inputs;
  if (inputs++ % InputsPerContext == 0) {
    if (context.ptr)
      mlirContextDestroy(context);
    context = createContext();
  }

  Text messages = {0};
  FrontendOptions options = {"fuzz.tile", (const char *)data, size};
  Arena arena = {0};
  readTritonCall(&arena, &options);
  DiagnosticLog log = {options.fileName, options.source, size, &messages};
  MlirDiagnosticHandlerID handler = attachDiagnosticLog(context, &log);
  MlirModule module = lowerSource(context, &options);
  if (module.ptr) {
    bool isValid = mlirOperationVerify(mlirModuleGetOperation(module));
    require(isValid, textString(&messages));
    mlirModuleDestroy(module);
  } else {
    require(strstr(textString(&messages), "error: ") != NULL,
            "a refusal says why");
  }
  mlirContextDetachDiagnosticHandler(context, handler);
  textFree(&messages);
  arenaFree(&arena);
  return 0;
}
