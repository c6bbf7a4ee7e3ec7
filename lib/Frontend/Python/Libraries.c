// Libraries.c: Triton's modules, and models of the others that kernels' files
// lean on.
//
// The models are the Python files in Models/, which the build embeds. They
// describe a host with Triton 3.6 and the target's GPU, and hold only what
// commonly decides a kernel's constants.
#include "Python.h"
#include "Triton/Triton.h"

#include <string.h>

static const struct {
  const char *name;
  const unsigned char *source;
} models[] = {
#include "Models.inc"
};

// Triton exports the same names from several modules.
static const char *modelFor(const char *name) {
  if (isAmong(name, "triton.language.core triton.language.random "
                    "triton.language.standard"))
    name = "triton.language";
  else if (isAmong(name, "triton.language.libdevice "
                         "triton.language.extra.cuda.libdevice"))
    name = "triton.language.extra.libdevice";
  else if (!strcmp(name, "triton.language.extra.cuda.gdc"))
    name = "triton.language.extra.cuda";
  for (int i = 0; i < COUNT_OF(models); i++)
    if (!strcmp(models[i].name, name))
      return (const char *)models[i].source;
  return NULL;
}

bool hasModel(const char *name) { return modelFor(name); }

static ScopeKind kindOfLibrary(const char *name) {
  if (strstr(name, ".libdevice"))
    return ScopeLibdevice;
  return strstr(name, "triton.language") && !strstr(name, "target_info")
             ? ScopeLanguage
             : ScopeHost;
}

const Value *libraryModule(Lowering *l, const char *name) {
  const char *source = modelFor(name);
  if (!source)
    return NULL;
  ModuleSource file = {arenaFormat(l->arena, "<%s>", name), source,
                       strlen(source)};
  Scope *scope = parseModuleScope(l, kindOfLibrary(name),
                                  internName(l->names, name), file);
  // It is the first to be imported, and the others need it.
  if (!l->host->builtins)
    l->host->builtins = scope;
  return startModule(l, scope);
}

static const struct {
  const char *name, *member;
} types[ElementCount] = {
    [ElementBool] = {"i1", "int1"},
    [ElementI8] = {"i8", "int8"},
    [ElementI16] = {"i16", "int16"},
    [ElementI32] = {"i32", "int32"},
    [ElementI64] = {"i64", "int64"},
    [ElementU8] = {"u8", "uint8"},
    [ElementU16] = {"u16", "uint16"},
    [ElementU32] = {"u32", "uint32"},
    [ElementU64] = {"u64", "uint64"},
    [ElementF8e4m3] = {"fp8e4nv", "float8e4nv"},
    [ElementF8e5m2] = {"fp8e5", "float8e5"},
    [ElementF16] = {"fp16", "float16"},
    [ElementBf16] = {"bf16", "bfloat16"},
    [ElementF32] = {"fp32", "float32"},
    [ElementF64] = {"fp64", "float64"},
};

const char *tritonTypeName(Element element) {
  return isFloatElement(element) ? types[element].name : types[element].member;
}

bool findTritonType(const char *name, Element *element) {
  *element = ElementBool;
  if (!strcmp(name, "u1"))
    return true;
  for (; *element < ElementCount; ++*element)
    if (!strcmp(name, types[*element].name) ||
        !strcmp(name, tritonTypeName(*element)))
      return true;
  return false;
}

// Kernels compare types with these, though no NVIDIA GPU computes in them.
static bool isForeignType(const char *name) {
  return !strcmp(name, "float8e4b8") || !strcmp(name, "float8e4b15") ||
         !strcmp(name, "float8e5b16") || !strcmp(name, "void");
}

static const Value *languageMember(Lowering *l, ScopeKind kind, Name name) {
  for (Element element = ElementBool; element < ElementCount; element++)
    if (kind == ScopeLanguage && !strcmp(name, types[element].member))
      return typeValue(l, element);
  if (isForeignType(name))
    return copyValue(
        l, &(Value){ValueString, .string = name, .isForeignType = true});
  // Older releases kept libdevice's functions in triton.language.math.
  const Builtin *own = findBuiltin(arenaFormat(l->arena, "libdevice.%s", name));
  const Builtin *other =
      kind == ScopeLibdevice ? findBuiltin(name) : findTritonBuiltin(name);
  const Builtin *builtin =
      (kind == ScopeLibdevice && own) || !other ? own : other;
  return builtin && !(builtin->flags & IsOnlyMethod)
             ? builtinValue(l, builtin, NULL)
             : NULL;
}

const char *exportedNames(Lowering *l, const Scope *library) {
  const Value *names =
      isAmong(library->name, "math triton.language triton.language.math") &&
              library->kind != ScopeSource
          ? valueIn(library->names, internName(l->names, "_exported"))
          : NULL;
  return names && names->kind == ValueString ? names->string : NULL;
}

const Value *libraryMember(Lowering *l, const Scope *library, Name name) {
  if (library->kind >= ScopeLanguage)
    return languageMember(l, library->kind, name);
  const Builtin *builtin =
      library == l->host->builtins ? findIn(pythonBuiltins, name)
      : library->kind == ScopeHost && !strcmp(library->name, "_tilec")
          ? findIn(modelBuiltins, name)
          : NULL;
  return builtin ? builtinValue(l, builtin, NULL) : NULL;
}
