// CSource.c: write C that embeds a module and gives each kernel a function.
//
// A parameter's name appears only in comments, so it cannot collide with a
// keyword, a macro of the including program, or another parameter.
#include "Banner.h"
#include "ModuleFormat.h"
#include "tilec.h"
#include "tilec/Emit/Emit.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD_CHARACTERS LETTERS "0123456789_"

typedef struct {
  const TilecKernel *kernel;
  const char *name;
} Function;

typedef VEC(Function) Functions;

//===--- Names ------------------------------------------------------------===//

// The keywords of C and C++, and what the included standard headers define
// that the rules in whyNotASymbol miss.
static const char reservedWords[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch"
    " char class co_await co_return co_yield compl concept const const_cast"
    " consteval constexpr constinit continue decltype default delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto"
    " if inline int linux long main mutable namespace new noexcept not not_eq"
    " NULL nullptr offsetof operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return short signed sizeof static"
    " static_assert static_cast std struct switch template this thread_local"
    " throw true try typedef typeid typename typeof typeof_unqual union unix"
    " unsigned using virtual void volatile while xor xor_eq ";

static bool startsWith(const char *text, const char *start) {
  return strncmp(text, start, strlen(start)) == 0;
}

static const char *whyNotASymbol(Arena *arena, const char *symbol) {
  size_t length = strlen(symbol);
  if (!strspn(symbol, LETTERS) || strspn(symbol, WORD_CHARACTERS) != length)
    return "it must be a letter followed by letters, digits and '_'";
  if (strstr(reservedWords, arenaFormat(arena, " %s ", symbol)) ||
      (length > 2 && strcmp(symbol + length - 2, "_t") == 0))
    return "C or C++ reserves it";
  bool isPublicName =
      startsWith(symbol, "tilec") && symbol[5] >= 'A' && symbol[5] <= 'Z';
  if (isPublicName || startsWith(symbol, "tilec_private_") ||
      startsWith(symbol, "Tilec") || startsWith(symbol, "TILEC_"))
    return "the runtime reserves such names";
  return NULL;
}

static bool nameFunctions(Arena *arena, const TilecModule *module,
                          const char *symbol, Functions *functions,
                          Text *error) {
  size_t count = tilecModuleKernelCount(module);
  const char *fault = symbol ? whyNotASymbol(arena, symbol) : NULL;
  if (symbol && count > 1)
    fault = "the module has several kernels; choose one with --kernel";
  if (fault) {
    textFormat(error, "cannot name a function '%s': %s", symbol, fault);
    return false;
  }
  for (size_t i = 0; i < count; i++) {
    const TilecKernel *kernel = tilecModuleKernel(module, i);
    const char *name =
        symbol ? symbol : arenaFormat(arena, "tile_%s", kernel->name);
    VEC_PUSH(arena, *functions, (Function){kernel, name});
  }
  return true;
}

// The file's name, or null if an #include line cannot spell it portably.
static const char *includeName(const char *path) {
  const char *slash = path ? strrchr(path, '/') : NULL;
  const char *name = slash ? slash + 1 : path;
  return name && *name && !name[strspn(name, WORD_CHARACTERS ".-+ ")] ? name
                                                                      : NULL;
}

// Such a header would hide one that it includes itself.
static bool checkHeaderName(Arena *arena, const char *path, Text *error) {
  const char *name = includeName(path);
  if (!name || !strstr("/tilec.h/stdbool.h/stddef.h/stdint.h/",
                       arenaFormat(arena, "/%s/", name)))
    return true;
  textFormat(error, "a header called '%s' would hide <%s>; choose another name",
             name, name);
  return false;
}

//===--- Types ------------------------------------------------------------===//

// C has no such types, so they are passed as float and rounded in the call.
static bool isNarrowFloat(const TilecParam *param) {
  return param->kind == TILEC_PARAM_SCALAR && param->type >= TILEC_F16 &&
         tilecTypeBytes(param->type) < sizeof(float);
}

// Ends so that a name can follow.
static void writeType(Text *out, const TilecParam *param) {
  size_t bits = 8 * tilecTypeBytes(param->type);
  if (param->kind == TILEC_PARAM_VIEW)
    textFormat(out, "TilecView ");
  else if (param->kind == TILEC_PARAM_POINTER)
    textFormat(out, "%svoid *",
               param->access & TILEC_ACCESS_WRITE ? "" : "const ");
  else if (param->type == TILEC_BOOL)
    textFormat(out, "bool ");
  else if (param->type <= TILEC_U64)
    textFormat(out, "%sint%zu_t ", param->type >= TILEC_U8 ? "u" : "", bits);
  else
    textFormat(out, "%s ", param->type == TILEC_F64 ? "double" : "float");
}

//===--- Declarations -----------------------------------------------------===//

static void writeDefault(Text *out, const TilecParam *param) {
  size_t bytes = tilecTypeBytes(param->type), unused = 64 - 8 * bytes;
  uint64_t bits = 0;
  memcpy(&bits, param->defaultValue, bytes);
  if (param->type >= TILEC_F16)
    textFormat(out, " = %.*g", param->type == TILEC_F64 ? 15 : 7,
               tilecLoadFloat(param->type, &bits));
  else if (param->type >= TILEC_I8 && param->type <= TILEC_I64)
    textFormat(out, " = %" PRId64, (int64_t)(bits << unused) >> unused);
  else
    textFormat(out, " = %" PRIu64, bits);
}

// As in the source: "a: bf16[M, K], read".
static void describeParam(Text *out, const TilecParam *param) {
  static const char *const uses[] = {"unused", "read", "written",
                                     "read and written"};
  size_t start = out->length;
  textFormat(out, param->kind == TILEC_PARAM_POINTER ? "%s: ptr[%s]" : "%s: %s",
             param->name, tilecTypeName(param->type));
  for (int axis = 0; axis < param->rank; axis++)
    textFormat(out, "%s%s%s", axis ? ", " : "[", param->sizes[axis],
               axis + 1 == param->rank ? "]" : "");
  if (param->kind != TILEC_PARAM_SCALAR)
    textFormat(out, ", %s", uses[param->access]);
  else if (param->defaultValue)
    writeDefault(out, param);
  // A size may hold a carriage return, which would end the comment.
  for (char *c = out->data + start; (c = strchr(c, '\r'));)
    *c = ' ';
}

static void writeDeclaration(Text *out, const Function *function) {
  const TilecKernel *kernel = function->kernel;
  textFormat(out, "\n// Queues the kernel '%s'.\nTilecStatus %s(\n",
             kernel->name, function->name);
  textFormat(out, "    TilecStream%s\n", kernel->paramCount ? "," : "");
  for (size_t i = 0; i < kernel->paramCount; i++) {
    textFormat(out, "    ");
    writeType(out, kernel->params[i]);
    if (out->data[out->length - 1] == ' ')
      out->length--;
    textFormat(out, "%s // ", i + 1 < kernel->paramCount ? "," : "");
    describeParam(out, kernel->params[i]);
    textFormat(out, "\n");
  }
  textFormat(out,
             ");\n\n"
             "// Loads its code now, so that no launch has to.\n"
             "TilecStatus preload_%s(TilecStream);\n",
             function->name);
}

static void writeDeclarations(Text *out, Functions functions) {
  assert(functions.count > 0 && "a module has a kernel");
  // No two files of a program can define the same function.
  const char *guard = functions.at->name;
  textFormat(out,
             "#ifndef TILEC_GENERATED_%s\n#define TILEC_GENERATED_%s\n\n"
             "#include <tilec.h>\n\n"
             "#ifdef __cplusplus\nextern \"C\" {\n#endif\n",
             guard, guard);
  FOR_EACH (function, functions)
    writeDeclaration(out, function);
  textFormat(out, "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}

//===--- Definitions ------------------------------------------------------===//

// Words keep the code aligned, and compile faster than bytes.
static void writeModule(Text *out, const Text *module) {
  textFormat(out, "\nstatic const uint64_t tilecGeneratedWords[] = {");
  for (size_t at = 0; at < module->length; at += 8) {
    uint64_t word = 0;
    size_t left = module->length - at;
    memcpy(&word, module->data + at, left < 8 ? left : 8);
    textFormat(out, "%s0x%" PRIx64 "u,", at % 32 ? "" : "\n  ", word);
  }
  textFormat(out,
             "\n};\n\n"
             "static TilecEmbedded tilecGenerated = {tilecGeneratedWords, "
             "%zu, NULL};\n",
             module->length);
}

// Only a program that holds CPU code should link the runtime's CPU device.
static const char *openerOf(const Text *module) {
  ModuleHeader header;
  memcpy(&header, module->data, sizeof header);
  for (uint64_t i = 0; i < header.imageCount; i++) {
    ImageHeader image;
    memcpy(&image, module->data + sizeof header + i * sizeof image,
           sizeof image);
    if (image.kind == IMAGE_CPU)
      return "tilecEmbeddedCpuModule";
  }
  return "tilecEmbeddedModule";
}

// Opens the module with the function %s, then returns the call that follows.
#define FORWARD                                                                \
  "  const TilecModule *module;\n"                                             \
  "  TilecStatus status = %s(&tilecGenerated, &module);\n"                     \
  "  if (status != TILEC_OK)\n    return status;\n  return "

static void writeArguments(Text *out, const TilecKernel *kernel) {
  for (size_t i = 0; i < kernel->paramCount; i++) {
    const TilecParam *param = kernel->params[i];
    if (!isNarrowFloat(param))
      continue;
    textFormat(out, "  uint16_t bits%zu = 0;\n  tilecStoreFloat(TILEC_", i);
    for (const char *c = tilecTypeName(param->type); *c; c++)
      textFormat(out, "%c", *c >= 'a' ? *c - 'a' + 'A' : *c);
    textFormat(out, ", &bits%zu, (double)arg%zu);\n", i, i);
  }
  for (size_t i = 0; i < kernel->paramCount; i++)
    textFormat(out, "%s&%s%zu%s", i ? ", " : "  const void *args[] = {",
               isNarrowFloat(kernel->params[i]) ? "bits" : "arg", i,
               i + 1 == kernel->paramCount ? "};\n" : "");
}

static void writeDefinition(Text *out, const Function *function, size_t index,
                            const char *opener) {
  const TilecKernel *kernel = function->kernel;
  textFormat(out, "\nTilecStatus %s(TilecStream stream", function->name);
  for (size_t i = 0; i < kernel->paramCount; i++) {
    textFormat(out, ", ");
    writeType(out, kernel->params[i]);
    textFormat(out, "arg%zu", i);
  }
  textFormat(out, ") {\n");
  writeArguments(out, kernel);
  textFormat(out,
             FORWARD
             "tilecLaunch(tilecModuleKernel(module, %zu), stream, %zu, %s);\n"
             "}\n\nTilecStatus preload_%s(TilecStream stream) {\n" FORWARD
             "tilecPreload(module, stream);\n}\n",
             opener, index, kernel->paramCount,
             kernel->paramCount ? "args" : "NULL", function->name, opener);
}

static void writeSource(Text *out, const Text *module, Functions functions,
                        const char *headerPath) {
  const char *header = includeName(headerPath);
  if (header)
    textFormat(out, "#include \"%s\"\n", header);
  else
    writeDeclarations(out, functions);
  writeModule(out, module);
  FOR_EACH (function, functions)
    writeDefinition(out, function, function - functions.at, openerOf(module));
}

bool emitCSource(const Text *module, CSourceOptions options, Text *source,
                 Text *header, Text *error) {
  TilecModule *loaded;
  if (tilecModuleLoad(module->data, module->length, &loaded) != TILEC_OK) {
    textFormat(error, "%s", tilecErrorMessage());
    return false;
  }
  Arena arena = {0};
  Functions functions = {0};
  bool named = checkHeaderName(&arena, options.headerPath, error) &&
               nameFunctions(&arena, loaded, options.symbol, &functions, error);
  if (named) {
    Text declarations = {0}, definitions = {0};
    writeDeclarations(&declarations, functions);
    writeSource(&definitions, module, functions, options.headerPath);
    writeWithBanner(header, &declarations);
    writeWithBanner(source, &definitions);
  }
  arenaFree(&arena);
  tilecModuleUnload(loaded);
  return named;
}
