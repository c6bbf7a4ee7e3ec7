// Discovery.c: the plug-ins that an import by a computed name may run.
//
// They are files of the program, so each that fits what is known of the name is
// read like a module that Python may or may not import.
#include "Reach.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

//===--- What is known of the name ----------------------------------------===//

static const char *patternOf(Scan *s, const Expr *expr);

// A field with a conversion or a format, and all after it, may be anything.
static const char *patternOfFormat(Scan *s, Name format) {
  Exprs fields = formatFields(s->l, format);
  const char *pattern = "";
  FOR_EACH (field, fields) {
    int start = (int)strcspn(format, "{");
    const char *end = format + start + 1;
    end += strcspn(end, "{}!:=");
    pattern = arenaFormat(s->l->arena, "%s%.*s%s", pattern, start, format,
                          *end == '}' ? patternOf(s, *field) : "*");
    if (*end != '}')
      return pattern;
    format = end + 1;
  }
  return arenaFormat(s->l->arena, "%s%s", pattern, format);
}

// The string, with a `*` for each piece that is not known. `expr` may be null.
static const char *patternOf(Scan *s, const Expr *expr) {
  if (!expr)
    return "*";
  if (expr->kind == ExprString)
    return expr->string;
  if (expr->kind == ExprFormat)
    return patternOfFormat(s, expr->string);
  if (expr->kind == ExprName || expr->kind == ExprAttribute) {
    Items values = resolvePath(s, expr);
    if (values.count == 1 && values.at[0]->kind == ValueString)
      return values.at[0]->string;
  }
  if (expr->kind != ExprChain)
    return "*";
  const char *pattern = patternOf(s, expr->chain.first);
  FOR_EACH (link, expr->chain.links) {
    if (link->op != OperatorAdd)
      return "*";
    pattern =
        arenaFormat(s->l->arena, "%s%s", pattern, patternOf(s, link->operand));
  }
  return pattern;
}

// Whether the code is under an `if` that needs the `ispkg` of pkgutil's
// listing.
static bool wantsOnlyPackages(const Scan *s) {
  const Expr *test = s->guard;
  if (test && test->kind == ExprChain &&
      test->chain.links.at[0].op == OperatorAnd)
    test = test->chain.first;
  return s->loop && test &&
         (isNameExpr(test, "ispkg") ||
          (test->kind == ExprAttribute &&
           !strcmp(test->attribute.name, "ispkg")));
}

//===--- Searching folders ------------------------------------------------===//

typedef struct {
  Scan scan;        // In the module that names are relative to.
  const char *text; // Of the module that imports, and of its caller.
  bool hasPackage;  // The name starts with one that is known.
  bool takesAll;    // Else only the modules that the text names.
  bool takesOnlyPackages;
} Search;

static bool isInWord(char c) { return isalnum((unsigned char)c) || c == '_'; }

static bool hasWord(const char *text, const char *word) {
  for (const char *at = text; (at = strstr(at, word)); at++)
    if ((at == text || !isInWord(at[-1])) && !isInWord(at[strlen(word)]))
      return true;
  return false;
}

static bool walksFolders(const char *text) {
  return hasWord(text, "walk_packages") || hasWord(text, "os.walk") ||
         hasWord(text, "rglob") || strstr(text, "**/");
}

static bool listsFolders(const char *text) {
  return walksFolders(text) || hasWord(text, "iter_modules") ||
         hasWord(text, "listdir") || hasWord(text, "scandir") ||
         hasWord(text, "iterdir") || hasWord(text, "glob");
}

static const char *textOf(Lowering *l, const Scope *module) {
  return arenaString(l->arena, module->text.source, module->text.sourceLength);
}

static bool isNewSearch(const Search *search, const char *folder,
                        const char *pattern) {
  Lowering *l = search->scan.l;
  Name key = internName(
      l->names, arenaFormat(l->arena, "%s\n%s\n%d%d%d\n%s", folder, pattern,
                            search->hasPackage, search->takesAll,
                            search->takesOnlyPackages, search->text));
  bool isNew = !mapGet(&l->host->lookups, key);
  mapSet(&l->host->lookups, key, key);
  return isNew;
}

// Each gets the steps of a whole statement, however many there are.
static void importPerhaps(const Scan *s, const char *name) {
  s->l->steps = 0;
  addModule(s, internName(s->l->names, name), &(Items){0});
}

// `package` ends in a dot, and `pattern` is the rest of the name.
static void importMatches(const Search *search, const char *package,
                          const char *pattern) {
  Lowering *l = search->scan.l;
  ModuleSource listing;
  if (!l->importing.loadModule(
          l->importing.data, search->scan.frame->scope->fileName,
          arenaFormat(l->arena, "%s*", package), l->arena, &listing) ||
      !isNewSearch(search, listing.fileName, pattern))
    return;
  const char *part = arenaString(l->arena, pattern, strcspn(pattern, "."));
  const char *rest = pattern + strlen(part);
  const char *line =
      arenaString(l->arena, listing.source, listing.sourceLength);
  bool walks = search->takesAll && walksFolders(search->text);
  for (const char *end; (end = strchr(line, '\n')); line = end + 1) {
    const char *stem = arenaString(l->arena, line, strcspn(line, ".\n"));
    bool isNamed = !search->hasPackage && hasWord(search->text, stem);
    if (isDunder(stem) || (search->takesOnlyPackages && end[-1] != '.') ||
        fnmatch(part, stem, 0) || !(search->takesAll || isNamed))
      continue;
    const char *name = arenaFormat(l->arena, "%s%s", package, stem);
    importPerhaps(&search->scan, name);
    if (end[-1] == '.' && (*rest || walks || isNamed))
      importMatches(search, arenaFormat(l->arena, "%s.", name),
                    *rest ? rest + 1 : "*");
  }
}

// How much of the pattern names a package, with the last dot.
static size_t packageLength(const char *pattern) {
  size_t length = strcspn(pattern, "*");
  while (length && pattern[length - 1] != '.')
    length--;
  return length;
}

bool isScript(const Scope *module) {
  return !isPackage(module) && !strchr(module->fullName, '.');
}

// A comprehension counts too.
static bool isInLoop(const Scan *s) {
  return s->loop || (s->locals && !s->locals->function);
}

// Without a package to go by, a large one would be read whole for each
// `import_module(name)`. So the code must also list a folder, or be a script's.
static void importPattern(const Scan *s, const char *pattern) {
  Lowering *l = s->l;
  const Scope *own = s->frame->scope, *caller = l->host->running;
  if (!caller || !caller->names || s->isRepeat)
    caller = own;
  size_t length = packageLength(pattern);
  const char *ownText = textOf(l, own);
  Search search = {*s,
                   arenaFormat(l->arena, "%s\n%s", ownText, textOf(l, caller)),
                   .hasPackage = length};
  search.takesAll =
      length || ((isScript(own) || isInLoop(s)) &&
                 listsFolders(isScript(caller) ? search.text : ownText));
  if (length) {
    search.takesOnlyPackages =
        wantsOnlyPackages(s) && !strcmp(pattern + length, "*");
    importMatches(&search, arenaString(l->arena, pattern, length),
                  pattern + length);
  } else if (search.takesAll || isScript(own)) {
    importMatches(&search, ".", "*");
    search.scan.frame = caller->names;
    importMatches(&search, ".", "*");
  }
}

// The strings of the list or tuple that the innermost loop takes `name` from.
static Items namesFromLoop(Scan *s, const Expr *name) {
  Items names = {0};
  if (!s->loop || !name || name->kind != ExprName ||
      !isNameExpr(s->loop->control.target, name->name))
    return names;
  const Expr *subject = s->loop->control.subject;
  if (subject->kind == ExprName || subject->kind == ExprAttribute) {
    Items lists = resolvePath(s, subject);
    FOR_EACH (list, lists)
      if ((*list)->kind == ValueTuple)
        FOR_EACH (item, (*list)->items)
          addCandidates(s, &names, *item);
  } else {
    Exprs parts = partsOf(s->l->arena, subject);
    FOR_EACH (part, parts)
      addCandidates(s, &names, literalOf(s, *part));
  }
  return names;
}

void importPlugins(Scan *s, const Expr *name, const Expr *package) {
  Lowering *l = s->l;
  if (s->isGuessed || l->host->losesOnlyWrites || !l->importing.loadModule)
    return;
  Items listed = namesFromLoop(s, name);
  FOR_EACH (item, listed)
    if ((*item)->kind == ValueString && isModuleName((*item)->string))
      importPerhaps(s, (*item)->string);
  const char *pattern = patternOf(s, name);
  if (package && *pattern == '.') {
    const char *start = patternOf(s, package);
    // If that is not known, it is most likely `__package__`.
    if (!strchr(start, '*'))
      pattern = pattern[1] == '.'
                    ? "*"
                    : arenaFormat(l->arena, "%s%s", start, pattern);
    else
      importPattern(s, "*");
  }
  if (strchr(pattern, '*'))
    importPattern(s, pattern);
  else if (isModuleName(pattern + strspn(pattern, ".")))
    importPerhaps(s, pattern);
}
