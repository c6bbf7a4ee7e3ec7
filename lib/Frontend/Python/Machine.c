// Machine.c: what host code learns from the machine that compiles it: its
// environment variables, and which of Python's packages it has.
#include "Python.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

//===--- Looking for packages ---------------------------------------------===//

static const char *escapedForGlob(Arena *arena, const char *path) {
  Text text = {0};
  for (const char *c = path; *c; c++)
    textFormat(&text, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
  return textToArena(&text, arena);
}

// `under` is a pattern for the folders, from `root`, that packages are in. An
// editable package has only its metadata there.
static bool holdsPackage(Arena *arena, const char *root, const char *under,
                         const char *name) {
  glob_t found = {0};
  glob(arenaFormat(arena, "%s%s/%s*", escapedForGlob(arena, root), under, name),
       GLOB_NOSORT, NULL, &found);
  bool isFound = false;
  for (size_t i = 0; i < found.gl_pathc; i++)
    isFound |=
        strchr("-.", strrchr(found.gl_pathv[i], '/')[1 + strlen(name)]) != NULL;
  globfree(&found);
  return isFound;
}

static bool isInPrefix(Arena *arena, const char *prefix, const char *name) {
  return holdsPackage(arena, prefix, "/lib*/python3*/*-packages", name);
}

// Whether a folder above the file is a Python's, or has one in `.venv`.
static bool isInPythonNear(Arena *arena, const char *file, const char *name) {
  char folder[PATH_MAX];
  if (!realpath(file, folder))
    return false;
  for (char *slash; (slash = strrchr(folder, '/'));) {
    *slash = 0;
    if (isInPrefix(arena, folder, name) ||
        isInPrefix(arena, arenaFormat(arena, "%s/.venv", folder), name))
      return true;
  }
  return false;
}

static bool isInListed(Arena *arena, const char *variable, const char *under,
                       const char *name) {
  for (const char *rest = getenv(variable); rest && *rest;) {
    size_t length = strcspn(rest, ":");
    if (holdsPackage(arena, arenaString(arena, rest, length), under, name))
      return true;
    rest += length + (rest[length] == ':');
  }
  return false;
}

static bool isInstalled(Arena *arena, const char *importer, const char *name) {
  return isInListed(arena, "PYTHONPATH", "", name) ||
         isInListed(arena, "PATH", "/../lib*/python3*/*-packages", name) ||
         isInListed(arena, "HOME", "/.local/lib/python3*/*-packages", name) ||
         isInPythonNear(arena, importer, name) ||
         isInPythonNear(arena, "/proc/self/exe", name);
}

const char *askMachine(void *data, MachineQuestion question,
                       const char *importer, const char *name, Arena *arena) {
  (void)data;
  if (question == AskPackage)
    return isInstalled(arena, importer, name) ? "" : NULL;
  const char *value = getenv(name);
  return value ? arenaString(arena, value, strlen(value)) : NULL;
}

static const char *ask(Lowering *l, MachineQuestion question,
                       const char *importer, Name name) {
  const Importing *from = &l->importing;
  spend(l, question == AskPackage ? 4096 : 8);
  return (from->ask ? from->ask : askMachine)(from->data, question, importer,
                                              name, l->arena);
}

static bool hasPackage(Lowering *l, Name name) {
  const Value *answer = mapGet(&l->host->packages, name);
  if (!answer) {
    answer = boolLiteral(ask(l, AskPackage, l->file.scope->fileName, name));
    mapSet(&l->host->packages, name, answer);
  }
  return answer->integer;
}

const Value *environmentVariable(Lowering *l, Name name) {
  const char *value = ask(l, AskVariable, "", name);
  return value ? textValue(l, value) : &noneValue;
}

//===--- The standard library ---------------------------------------------===//

// Every Python that Triton runs on has these.
static const char standardModules[] =
    "__future__ abc argparse array ast asyncio atexit base64 bdb binascii "
    "bisect builtins cProfile calendar cmath cmd code codecs codeop "
    "collections colorsys compileall concurrent configparser contextlib "
    "contextvars copy copyreg csv dataclasses datetime decimal difflib dis "
    "doctest email encodings enum errno faulthandler fcntl filecmp fileinput "
    "fnmatch fractions ftplib functools gc genericpath getopt getpass gettext "
    "glob graphlib grp gzip hashlib heapq hmac html http imaplib importlib "
    "inspect io ipaddress itertools json keyword linecache locale logging "
    "mailbox marshal math mimetypes mmap modulefinder multiprocessing netrc "
    "ntpath numbers opcode operator optparse os pathlib pdb pickle pickletools "
    "pkgutil platform plistlib poplib posix posixpath pprint profile pstats "
    "pty pwd py_compile pyclbr pydoc pydoc_data pyexpat queue quopri random re "
    "reprlib resource rlcompleter runpy sched secrets select selectors shelve "
    "shlex shutil signal site smtplib socket socketserver stat statistics "
    "string stringprep struct subprocess symtable sys sysconfig syslog "
    "tabnanny tarfile tempfile termios textwrap this threading time timeit "
    "token tokenize trace traceback tracemalloc tty types typing unicodedata "
    "unittest urllib uuid warnings wave weakref webbrowser wsgiref xml xmlrpc "
    "zipapp zipfile zipimport zlib zoneinfo";

// These depend on the release, the system, or how Python was built.
static const char optionalModules[] =
    "aifc annotationlib antigravity asynchat asyncore audioop binhex bz2 cgi "
    "cgitb chunk compression crypt ctypes curses dbm distutils ensurepip "
    "idlelib imghdr imp lib2to3 lzma mailcap msilib msvcrt nis nntplib nt "
    "nturl2path ossaudiodev pipes readline smtpd sndhdr spwd sqlite3 "
    "sre_compile sre_constants sre_parse ssl sunau telnetlib test tkinter "
    "tomllib turtle turtledemo uu venv winreg winsound xdrlib";

bool isStandardModule(Name package) {
  return isAmong(package, standardModules);
}

// Which Python would run the file is not known. So a package is only ever sure
// to be absent, when none of those that are at hand has it.
Presence presenceOf(Lowering *l, const Scope *importer, Name module) {
  Name package = packageOf(l, module);
  if (isStandardModule(package) || !strcmp(package, "triton"))
    return package == module || hasModel(module) ||
                   isAmong(module, "collections.abc concurrent.futures "
                                   "importlib.metadata importlib.util os.path")
               ? Installed
               : PerhapsInstalled;
  if (*module == '.' || *module == '_' || l->host->hasOtherPaths ||
      isAmong(package, optionalModules) ||
      (package != module && !isOpaque(importModule(l, importer, package)) &&
       !hasModel(package)))
    return PerhapsInstalled;
  bool isAtHand = hasPackage(l, package);
  if (hasModel(package))
    return isAtHand && hasModel(module) ? Installed : PerhapsInstalled;
  return isAtHand ? PerhapsInstalled : Absent;
}
