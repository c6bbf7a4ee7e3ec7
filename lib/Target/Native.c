// Native.c: code for a CPU, and the linker that makes an image of it.
//
// The object file refers to nothing outside itself, and only by distances. So
// once its sections are laid out and those are filled in, it runs at the start
// of any page.

#include "tilec/Target/Native.h"

#include "CpuImage.h"
#include "Llvm.h"
#include "tilec/Support/Bits.h"

#include <elf.h>
#include <string.h>

// The loops are vectorised and unrolled already, and none may become a call of
// memset. What is left is to fold and hoist their scalar arithmetic.
static const char passes[] =
    "function(sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,"
    "loop-mssa(loop-rotate,licm),early-cse,instcombine<no-verify-fixpoint>,"
    "simplifycfg,adce),globaldce";

typedef struct {
  Arena *arena;
  const char *file;
  const Elf64_Ehdr *header;
  const Elf64_Shdr *sections;
  const Elf64_Sym *symbols;
  size_t symbolCount;
  const char *names;
  size_t *starts; // Of each section in the image.
  Text image;
} Linker;

static bool isLoaded(const Elf64_Shdr *section) {
  return section->sh_flags & SHF_ALLOC;
}

static bool isEntry(const Elf64_Sym *symbol) {
  return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
         ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL;
}

static void padTo(Text *image, size_t length) {
  while (image->length < length)
    textAppend(image, "", 1);
}

static void placeSections(Linker *l) {
  for (int i = 0; i < l->header->e_shnum; i++) {
    const Elf64_Shdr *section = &l->sections[i];
    if (!isLoaded(section))
      continue;
    // Within a cache line, loops lie as they did in the section.
    l->starts[i] =
        roundUp((int64_t)l->image.length,
                maxInt((int64_t)section->sh_addralign, CacheLineBytes));
    padTo(&l->image, l->starts[i]);
    textAppend(&l->image, l->file + section->sh_offset, section->sh_size);
  }
}

// Sets `bits` bits of a little-endian word, from bit `first`.
static void setField(char *word, int first, int bits, uint64_t value) {
  uint32_t old, mask = (uint32_t)(UINT64_MAX >> (64 - bits)) << first;
  memcpy(&old, word, sizeof old);
  old = (old & ~mask) | ((uint32_t)value << first & mask);
  memcpy(word, &old, sizeof old);
}

// False for a kind that tilec's code never has. The two machines' numbers for
// these kinds differ.
static bool relocate(char *word, uint32_t kind, uint64_t place,
                     uint64_t target) {
  enum { PageBits = 12 };
  uint64_t pages = (target >> PageBits) - (place >> PageBits);
  int scale = 0;
  switch (kind) {
  case R_X86_64_PC32:
  case R_X86_64_PLT32:
  case R_AARCH64_PREL32:
    setField(word, 0, 32, target - place);
    return true;
  case R_AARCH64_CALL26:
  case R_AARCH64_JUMP26:
    setField(word, 0, 26, (target - place) >> 2);
    return true;
  case R_AARCH64_ADR_PREL_PG_HI21:
    setField(word, 29, 2, pages);
    setField(word, 5, 19, pages >> 2);
    return true;
  case R_AARCH64_LDST16_ABS_LO12_NC:
  case R_AARCH64_LDST32_ABS_LO12_NC:
  case R_AARCH64_LDST64_ABS_LO12_NC:
    scale = 1 + (int)kind - R_AARCH64_LDST16_ABS_LO12_NC;
    break;
  case R_AARCH64_LDST128_ABS_LO12_NC:
    scale = 4;
    break;
  case R_AARCH64_LDST8_ABS_LO12_NC:
  case R_AARCH64_ADD_ABS_LO12_NC:
    break;
  default:
    return false;
  }
  setField(word, 10, PageBits, target % (1 << PageBits) >> scale);
  return true;
}

static bool relocateSection(Linker *l, const Elf64_Shdr *list, Text *error) {
  const Elf64_Rela *entries = (const Elf64_Rela *)(l->file + list->sh_offset);
  for (size_t i = 0; i < list->sh_size / sizeof(*entries); i++) {
    const Elf64_Sym *symbol = &l->symbols[ELF64_R_SYM(entries[i].r_info)];
    size_t place = l->starts[list->sh_info] + entries[i].r_offset;
    if (symbol->st_shndx == SHN_UNDEF ||
        !relocate(l->image.data + place, ELF64_R_TYPE(entries[i].r_info), place,
                  l->starts[symbol->st_shndx] + symbol->st_value +
                      entries[i].r_addend)) {
      textFormat(error, "the code refers to '%s', which an image cannot hold",
                 l->names + symbol->st_name);
      return false;
    }
  }
  return true;
}

static CpuSymbol addSymbol(Linker *l, const char *name, size_t code) {
  CpuSymbol symbol = {(uint32_t)l->image.length, (uint32_t)code};
  textAppend(&l->image, name, strlen(name) + 1);
  return symbol;
}

static bool linkImage(Linker *l, MlirAttribute imports, Text *error) {
  CpuImageHeader header = {.importCount = (uint32_t)arrayLength(imports)};
  memcpy(header.magic, CPU_IMAGE_MAGIC, sizeof header.magic);
  for (size_t i = 0; i < l->symbolCount; i++)
    header.entryCount += isEntry(&l->symbols[i]);
  size_t count = header.entryCount + header.importCount;
  padTo(&l->image, sizeof header + count * sizeof(CpuSymbol));
  placeSections(l);
  for (int i = 0; i < l->header->e_shnum; i++)
    if (l->sections[i].sh_type == SHT_RELA &&
        isLoaded(&l->sections[l->sections[i].sh_info]) &&
        !relocateSection(l, &l->sections[i], error))
      return false;

  CpuSymbol *table = ARENA_ARRAY(l->arena, CpuSymbol, count), *next = table;
  for (const Elf64_Sym *s = l->symbols; s < l->symbols + l->symbolCount; s++)
    if (isEntry(s))
      *next++ = addSymbol(l, l->names + s->st_name,
                          l->starts[s->st_shndx] + s->st_value);
  for (intptr_t i = 0; stringAt(imports, i); i++)
    *next++ = addSymbol(l, stringAt(imports, i), 0);
  header.bytes = l->image.length;
  assert(l->image.data);
  memcpy(l->image.data, &header, sizeof header);
  memcpy(l->image.data + sizeof header, table, count * sizeof(CpuSymbol));
  return true;
}

static bool makeImage(const Text *object, MlirAttribute imports, Text *image,
                      Text *error) {
  Arena arena = {0};
  Linker l = {&arena, object->data, (const Elf64_Ehdr *)object->data};
  l.sections = (const Elf64_Shdr *)(l.file + l.header->e_shoff);
  l.starts = ARENA_ARRAY(&arena, size_t, l.header->e_shnum);
  const Elf64_Shdr *table = l.sections;
  while (table->sh_type != SHT_SYMTAB)
    table++;
  l.symbols = (const Elf64_Sym *)(l.file + table->sh_offset);
  l.symbolCount = table->sh_size / sizeof(Elf64_Sym);
  l.names = l.file + l.sections[table->sh_link].sh_offset;
  bool ok = linkImage(&l, imports, error);
  if (ok)
    textAppend(image, l.image.data, l.image.length);
  textFree(&l.image);
  arenaFree(&arena);
  return ok;
}

bool emitNative(MlirOperation module, NativeForm form, Text *code,
                Text *error) {
  const Cpu *cpu = cpuOf(module);
  LlvmJob job = {cpu->triple, cpu->processor, cpu->features, passes,
                 form == NativeLlvmIr     ? GiveLlvmIr
                 : form == NativeAssembly ? GiveAssembly
                                          : GiveObject};
  if (form != NativeImage)
    return runLlvm(module, &job, code, error);
  Text object = {0};
  bool ok = runLlvm(module, &job, &object, error) &&
            makeImage(&object, getAttr(module, AttrImports), code, error);
  textFree(&object);
  return ok;
}
