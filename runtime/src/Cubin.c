// Cubin.c: find the launch description in a cubin, trusting none of its bytes.
#include "Module.h"

#include <elf.h>
#include <string.h>

#define SYMBOL_NAME "tilec_launch"
#define CORRUPT(cause)                                                         \
  FAIL(TILEC_ERROR_MODULE, "the cubin is cut short or corrupt: " cause)

enum { MACHINE_CUDA = 190 };

typedef struct {
  const char *data;
  size_t bytes;
  Elf64_Ehdr header;
} Cubin;

static bool isWithin(uint64_t offset, uint64_t bytes, uint64_t total) {
  return offset <= total && bytes <= total - offset;
}

// An index past the table gives an empty section.
static Elf64_Shdr sectionAt(const Cubin *cubin, size_t index) {
  Elf64_Shdr section = {0};
  if (index < cubin->header.e_shnum)
    memcpy(&section,
           cubin->data + cubin->header.e_shoff + index * sizeof section,
           sizeof section);
  if (section.sh_type == SHT_NOBITS)
    section.sh_offset = section.sh_size = 0;
  return section;
}

// The driver takes no length, so it must not be given a cut file.
static TilecStatus checkExtents(const Cubin *cubin) {
  const Elf64_Ehdr *header = &cubin->header;
  if (header->e_shentsize != sizeof(Elf64_Shdr) ||
      !isWithin(header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr),
                cubin->bytes) ||
      !isWithin(header->e_phoff,
                (uint64_t)header->e_phnum * header->e_phentsize, cubin->bytes))
    return CORRUPT("a table of headers lies outside the file");
  for (size_t i = 0; i < header->e_shnum; i++) {
    Elf64_Shdr section = sectionAt(cubin, i);
    if (!isWithin(section.sh_offset, section.sh_size, cubin->bytes))
      return CORRUPT("a section lies outside the file");
  }
  return TILEC_OK;
}

static bool findSymbol(const Cubin *cubin, Elf64_Sym *symbol) {
  Elf64_Shdr table = {0};
  for (size_t i = 0; table.sh_type != SHT_SYMTAB; i++) {
    if (i == cubin->header.e_shnum)
      return false;
    table = sectionAt(cubin, i);
  }
  Elf64_Shdr names = sectionAt(cubin, table.sh_link);
  for (uint64_t i = 0; i < table.sh_size / sizeof *symbol; i++) {
    memcpy(symbol, cubin->data + table.sh_offset + i * sizeof *symbol,
           sizeof *symbol);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC &&
        isWithin(symbol->st_name, sizeof SYMBOL_NAME, names.sh_size) &&
        memcmp(cubin->data + names.sh_offset + symbol->st_name, SYMBOL_NAME,
               sizeof SYMBOL_NAME) == 0)
      return true;
  }
  return false;
}

TilecStatus findCubinDescription(const char *file, size_t bytes,
                                 const char **description) {
  Cubin cubin = {file, bytes};
  if (bytes < sizeof cubin.header)
    return CORRUPT("it ends inside its header");
  memcpy(&cubin.header, file, sizeof cubin.header);
  if (cubin.header.e_ident[EI_CLASS] != ELFCLASS64 ||
      cubin.header.e_machine != MACHINE_CUDA)
    return FAIL(TILEC_ERROR_MODULE, "this ELF file is not a cubin");
  TRY(checkExtents(&cubin));

  Elf64_Sym symbol;
  if (!findSymbol(&cubin, &symbol))
    return FAIL(TILEC_ERROR_MODULE, "the cubin has no '" SYMBOL_NAME
                                    "' symbol, so tilec did not make it");
  Elf64_Shdr home = sectionAt(&cubin, symbol.st_shndx);
  if (!isWithin(symbol.st_value, symbol.st_size, home.sh_size))
    return CORRUPT("its launch description lies outside its section");
  *description = file + home.sh_offset + symbol.st_value;
  if (!memchr(*description, 0, symbol.st_size))
    return CORRUPT("its launch description does not end");
  return TILEC_OK;
}
