// ParseStmt.c: Python's statements. Each rule stands above its function.
#include "Parser.h"

#include "tilec/Support/Text.h"

#include <string.h>

static void parseStatement(Parser *p, Stmts *list);

static Stmt *newStmt(Parser *p, StmtKind kind, Position position) {
  Stmt *stmt = ARENA_NEW(p->arena, Stmt);
  stmt->kind = kind;
  stmt->position = position;
  return stmt;
}

static Stmt *hostStmt(Parser *p, StmtKind kind, Position position,
                      const char *keyword) {
  Stmt *stmt = newStmt(p, kind, position);
  stmt->construct = arenaFormat(p->arena, "'%s'", keyword);
  return stmt;
}

static void expectKind(Parser *p, TokenKind kind, const char *wanted) {
  if (p->token.kind != kind)
    failExpected(p, wanted);
  advance(p);
}

// For the words that are keywords only in some places.
static bool atWord(const Parser *p, const char *word) {
  return p->token.kind == TokenName && !strcmp(p->token.text, word);
}

static Expr *checkTarget(Parser *p, Expr *target) {
  if (target->kind == ExprTuple)
    FOR_EACH (item, target->items)
      checkTarget(p, *item);
  else if (target->kind != ExprName && target->kind != ExprSubscript &&
           target->kind != ExprAttribute && !constructName(target))
    failSyntax(&p->lexer, target->position, "this cannot be assigned to");
  return target;
}

// The operator of an update such as "+=" that stands here, or OperatorCount.
static Operator peekUpdate(const Parser *p) {
  if (p->token.kind != TokenFixed)
    return OperatorCount;
  for (Operator op = OperatorAdd; op <= OperatorBitXor; op++) {
    size_t length = strlen(operatorSpelling(op));
    if (!strncmp(p->token.text, operatorSpelling(op), length) &&
        !strcmp(p->token.text + length, "="))
      return op;
  }
  return OperatorCount;
}

// assignment = list (update list | (":" expression)? ("=" list)*)
static Stmt *parseAssignment(Parser *p) {
  Stmt *stmt = newStmt(p, StmtExpr, p->token.position);
  Expr *expr = parseExpressionList(p);
  Operator op = peekUpdate(p);
  if (op != OperatorCount) {
    stmt->kind = StmtUpdate;
    stmt->update.target = checkTarget(p, expr);
    stmt->update.link = (Link){op, advance(p).position};
    stmt->update.link.operand = parseExpressionList(p);
  } else if (atFixed(p, ":") || atFixed(p, "=")) {
    stmt->kind = StmtAssign;
    if (acceptFixed(p, ":"))
      stmt->assign.annotation = parseExpression(p);
    do {
      VEC_PUSH(p->arena, stmt->assign.targets, checkTarget(p, expr));
      expr = acceptFixed(p, "=") ? parseExpressionList(p) : NULL;
    } while (expr && atFixed(p, "="));
    stmt->assign.value = expr;
  } else {
    stmt->value = expr;
  }
  return stmt;
}

// dotted = name ("." name)*
static Name parseDotted(Parser *p, const char *prefix) {
  Text text = {0};
  VEC(Name) parts = {0};
  do
    VEC_PUSH(p->arena, parts, expectName(p));
  while (acceptFixed(p, "."));
  FOR_EACH (part, parts)
    textFormat(&text, "%s%s", part == parts.at ? prefix : ".", *part);
  return internName(p->lexer.names, textToArena(&text, p->arena));
}

// source = "."* dotted?
static Name parseSource(Parser *p) {
  VEC(char) dots = {0};
  while (atFixed(p, ".") || atFixed(p, "..."))
    for (const char *dot = advance(p).text; *dot; dot++)
      VEC_PUSH(p->arena, dots, '.');
  Name prefix = internBytes(p->lexer.names, dots.at ? dots.at : "", dots.count);
  return dots.count && atFixed(p, "import") ? prefix : parseDotted(p, prefix);
}

// imported = dotted ("as" name)?
static Import parseImported(Parser *p, Name source) {
  Position position = p->token.position;
  Name path = source ? expectName(p) : parseDotted(p, "");
  Name alias = acceptFixed(p, "as") ? expectName(p) : NULL;
  if (source)
    return (Import){source, path, alias ? alias : path, position, source};
  Name package = internBytes(p->lexer.names, path, strcspn(path, "."));
  return (Import){alias ? path : package, NULL, alias ? alias : package,
                  position, path};
}

// import = ("from" source)? "import" "("? ("*" | (imported ","?)+) ")"?
static Stmt *parseImport(Parser *p) {
  Stmt *stmt = hostStmt(p, StmtImport, p->token.position, "import");
  Name source = acceptFixed(p, "from") ? parseSource(p) : NULL;
  expectFixed(p, "import");
  bool isEnclosed = acceptFixed(p, "(");
  if (source && acceptFixed(p, "*"))
    VEC_PUSH(p->arena, stmt->imports,
             (Import){source, .position = stmt->position, .path = source});
  else
    do
      VEC_PUSH(p->arena, stmt->imports, parseImported(p, source));
    while (acceptFixed(p, ",") && !atFixed(p, ")"));
  if (isEnclosed)
    expectFixed(p, ")");
  return stmt;
}

// type-parameters = ("[" parameters "]")?
static void parseTypeParameters(Parser *p) {
  if (acceptFixed(p, "["))
    parseParameters(p, "]");
}

static Expr *parseName(Parser *p) {
  Expr *name = ARENA_NEW(p->arena, Expr);
  *name = (Expr){ExprName, p->token.position};
  name->name = expectName(p);
  return name;
}

static bool atTypeAlias(const Parser *p) {
  if (!atWord(p, "type"))
    return false;
  Lexer ahead = p->lexer;
  return nextToken(&ahead).kind == TokenName;
}

// Parses an import, `del`, `global`, `nonlocal`, `raise` or a type alias, or
// returns null.
static Stmt *parseOtherSimple(Parser *p) {
  if (atFixed(p, "import") || atFixed(p, "from"))
    return parseImport(p);
  StmtKind kind = atFixed(p, "raise")      ? StmtRaise
                  : atFixed(p, "del")      ? StmtDelete
                  : atFixed(p, "global")   ? StmtGlobal
                  : atFixed(p, "nonlocal") ? StmtNonlocal
                                           : StmtOther;
  if (kind == StmtOther && !atTypeAlias(p))
    return NULL;
  Token keyword = advance(p);
  Stmt *stmt = hostStmt(p, kind, keyword.position, keyword.text);
  if (kind == StmtDelete) {
    noteTarget(p, parseTargetList(p));
  } else if (kind == StmtRaise) {
    for (bool more = atExpression(p); more;
         more = stmt->parts.count < 2 && acceptFixed(p, "from"))
      VEC_PUSH(p->arena, stmt->parts, parseExpression(p));
  } else if (kind == StmtOther) {
    noteTarget(p, parseName(p));
    parseTypeParameters(p);
    expectFixed(p, "=");
    parseExpression(p);
  } else {
    do
      VEC_PUSH(p->arena, stmt->parts, parseName(p));
    while (acceptFixed(p, ","));
  }
  return stmt;
}

// simple = "pass" | "break" | "continue" | "return" list?
//        | "assert" expression ("," expression)? | other | assignment
static Stmt *parseSimple(Parser *p) {
  Position position = p->token.position;
  if (acceptFixed(p, "pass"))
    return newStmt(p, StmtPass, position);
  if (acceptFixed(p, "break"))
    return newStmt(p, StmtBreak, position);
  if (acceptFixed(p, "continue"))
    return newStmt(p, StmtContinue, position);
  if (acceptFixed(p, "return")) {
    Stmt *stmt = newStmt(p, StmtReturn, position);
    stmt->value = atExpression(p) ? parseExpressionList(p) : NULL;
    return stmt;
  }
  if (acceptFixed(p, "assert")) {
    Stmt *stmt = newStmt(p, StmtAssert, position);
    stmt->assertion.condition = parseExpression(p);
    stmt->assertion.message = acceptFixed(p, ",") ? parseExpression(p) : NULL;
    return stmt;
  }
  Stmt *other = parseOtherSimple(p);
  return other ? other : parseAssignment(p);
}

// Applies the rule, and gives the statement the targets that it noted.
static Stmt *parseWithTargets(Parser *p, Stmt *(*rule)(Parser *p)) {
  Exprs outer = p->sideTargets;
  p->sideTargets = (Exprs){0};
  Stmt *stmt = rule(p);
  if (stmt)
    stmt->sideTargets = p->sideTargets;
  p->sideTargets = outer;
  return stmt;
}

// line = simple (";" simple)* ";"? newline
static void parseLine(Parser *p, Stmts *list) {
  do
    VEC_PUSH(p->arena, *list, parseWithTargets(p, parseSimple));
  while (acceptFixed(p, ";") && p->token.kind != TokenNewline);
  expectKind(p, TokenNewline, "the end of the line");
}

// block = ":" (line | newline indent statement+ dedent)
static Stmts parseBlock(Parser *p) {
  Stmts block = {0};
  expectFixed(p, ":");
  if (p->token.kind != TokenNewline) {
    parseLine(p, &block);
    return block;
  }
  advance(p);
  expectKind(p, TokenIndent, "an indented block");
  while (p->token.kind != TokenDedent)
    parseStatement(p, &block);
  advance(p);
  return block;
}

// control = ("if" | "elif" | "while" | "for" targets "in") subject block
//           (control of "elif" | "else" block)?
static Stmt *parseControl(Parser *p, StmtKind kind) {
  descend(p);
  Stmt *stmt = newStmt(p, kind, advance(p).position);
  if (kind == StmtFor) {
    stmt->control.target = checkTarget(p, parseTargetList(p));
    expectFixed(p, "in");
  }
  stmt->control.subject =
      kind == StmtFor ? parseExpressionList(p) : parseNamedExpression(p);
  stmt->control.body = parseBlock(p);
  if (kind == StmtIf && atFixed(p, "elif"))
    VEC_PUSH(p->arena, stmt->control.otherwise, parseControl(p, StmtIf));
  else if (acceptFixed(p, "else"))
    stmt->control.otherwise = parseBlock(p);
  p->depth--;
  return stmt;
}

// def = "def" name type-parameters "(" parameters ("->" expression)? block
static Stmt *parseDef(Parser *p, Exprs decorators) {
  Stmt *stmt = newStmt(p, StmtDef, p->token.position);
  Function *function = stmt->function = ARENA_NEW(p->arena, Function);
  expectFixed(p, "def");
  function->position = p->token.position;
  function->name = expectName(p);
  function->decorators = decorators;
  parseTypeParameters(p);
  expectFixed(p, "(");
  function->parameters = parseParameters(p, ")");
  if (acceptFixed(p, "->"))
    function->returns = parseExpression(p);
  bool outerYields = p->hasYield;
  p->hasYield = false;
  function->body = parseBlock(p);
  function->yields = p->hasYield;
  p->hasYield = outerYields;
  return stmt;
}

// clause = (item ("as" target)? ","?)* block
static void parseClause(Parser *p, Stmt *stmt) {
  p->allowsAs = true;
  if (!atFixed(p, ":"))
    stmt->control.subject = parseExpressionList(p);
  p->allowsAs = false;
  stmt->control.body = parseBlock(p);
}

static void appendBlock(Parser *p, Stmts *list) {
  Stmts block = parseBlock(p);
  FOR_EACH (next, block)
    VEC_PUSH(p->arena, *list, *next);
}

static Stmt *parseHandler(Parser *p) {
  Stmt *handler = hostStmt(p, StmtExcept, advance(p).position, "except");
  parseClause(p, handler);
  return handler;
}

// try = "try" block ("except" clause)* ("else" block)? ("finally" block)?
static void parseTry(Parser *p, Stmt *stmt) {
  stmt->control.body = parseBlock(p);
  while (atFixed(p, "except"))
    VEC_PUSH(p->arena, stmt->control.handlers,
             parseWithTargets(p, parseHandler));
  if (acceptFixed(p, "else"))
    stmt->control.otherwise = parseBlock(p);
  if (acceptFixed(p, "finally"))
    stmt->control.cleanup = parseBlock(p);
}

// class = "class" name type-parameters call? block
static Function *parseClass(Parser *p, Exprs decorators) {
  Function *function = ARENA_NEW(p->arena, Function);
  Expr *name = parseName(p);
  *function = (Function){name->name, name->position, decorators};
  parseTypeParameters(p);
  function->bases = acceptFixed(p, "(") ? parseCall(p, name) : NULL;
  function->body = parseBlock(p);
  return function;
}

// No other statement that starts with a name ends its line with a colon.
static bool atMatch(const Parser *p) {
  if (!atWord(p, "match"))
    return false;
  Lexer ahead = p->lexer;
  Token last = p->token;
  for (Token token; (token = nextToken(&ahead)).kind != TokenNewline;)
    last = token;
  return last.kind == TokenFixed && !strcmp(last.text, ":");
}

// A bare name captures, unless it is the class of `Name(...)`.
static void noteCaptures(Parser *p, Expr *pattern) {
  if (pattern->kind == ExprName)
    noteTarget(p, pattern);
  Exprs parts = partsOf(p->arena, pattern);
  for (intptr_t i = pattern->kind == ExprCall || pattern->kind == ExprAttribute;
       i < parts.count; i++)
    noteCaptures(p, parts.at[i]);
}

// match = "match" list ":" newline indent ("case" pattern guard? block)+ dedent
static void parseMatch(Parser *p, Stmt *stmt) {
  stmt->control.subject = parseExpressionList(p);
  expectFixed(p, ":");
  expectKind(p, TokenNewline, "the end of the line");
  expectKind(p, TokenIndent, "an indented block");
  while (atWord(p, "case")) {
    advance(p);
    p->allowsAs = true;
    noteCaptures(p, parsePattern(p));
    p->allowsAs = false;
    if (acceptFixed(p, "if"))
      VEC_PUSH(p->arena, stmt->parts, parseNamedExpression(p));
    appendBlock(p, &stmt->control.body);
  }
  expectKind(p, TokenDedent, "'case'");
}

// Parses `class`, `with`, `try` or `match`, or returns null.
static Stmt *parseOtherCompound(Parser *p, Exprs decorators) {
  StmtKind kind = atFixed(p, "class")  ? StmtClass
                  : atFixed(p, "with") ? StmtWith
                  : atFixed(p, "try")  ? StmtTry
                                       : StmtMatch;
  if (kind == StmtMatch && !atMatch(p))
    return NULL;
  Token keyword = advance(p);
  Stmt *stmt = hostStmt(p, kind, keyword.position, keyword.text);
  if (kind == StmtClass)
    stmt->function = parseClass(p, decorators);
  else if (kind == StmtWith)
    parseClause(p, stmt);
  else if (kind == StmtTry)
    parseTry(p, stmt);
  else
    parseMatch(p, stmt);
  return stmt;
}

// compound = ("@" expression newline)* "async"? (def | control | other)
static Stmt *parseCompound(Parser *p) {
  Exprs decorators = {0};
  while (acceptFixed(p, "@")) {
    VEC_PUSH(p->arena, decorators, parseNamedExpression(p));
    expectKind(p, TokenNewline, "the end of the line");
  }
  Position position = p->token.position;
  bool isAsync = acceptFixed(p, "async");
  bool needsDef = decorators.count
                      ? !atFixed(p, "class")
                      : isAsync && !atFixed(p, "for") && !atFixed(p, "with");
  Stmt *stmt = needsDef || atFixed(p, "def") ? parseDef(p, decorators)
               : atFixed(p, "if")            ? parseControl(p, StmtIf)
               : atFixed(p, "while")         ? parseControl(p, StmtWhile)
               : atFixed(p, "for") ? parseControl(p, StmtFor)
                                   : parseOtherCompound(p, decorators);
  if (!isAsync)
    return stmt;
  Stmt *whole = hostStmt(p, StmtAsync, position, "async");
  VEC_PUSH(p->arena, whole->control.body, stmt);
  return whole;
}

// statement = compound | line
static void parseStatement(Parser *p, Stmts *list) {
  if (p->token.kind == TokenIndent)
    failSyntax(&p->lexer, p->token.position,
               "this line is indented, but no block starts here");
  Stmt *stmt = parseWithTargets(p, parseCompound);
  if (stmt)
    VEC_PUSH(p->arena, *list, stmt);
  else
    parseLine(p, list);
}

bool parseFile(Interner *names, const char *source, size_t length,
               bool takesUnicode, Stmts *file, SyntaxError *error) {
  jmp_buf failure;
  if (setjmp(failure))
    return false;
  Parser p = {{names, error, &failure, takesUnicode}, names->arena};
  startLexer(&p.lexer, length ? source : "", length);
  advance(&p);
  while (p.token.kind != TokenEnd)
    parseStatement(&p, file);
  return true;
}
