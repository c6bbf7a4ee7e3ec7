// ParseStmt.c: Python's statements. Each rule stands above its function.
#include "Parser.h"

#include <string.h>

static void parseStatement(Parser *p, Stmts *list);

static Stmt *newStmt(Parser *p, StmtKind kind, Position position) {
  Stmt *stmt = ARENA_NEW(p->arena, Stmt);
  stmt->kind = kind;
  stmt->position = position;
  return stmt;
}

static Stmt *otherStmt(Parser *p, Position position, const char *keyword) {
  Stmt *stmt = newStmt(p, StmtOther, position);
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
           target->kind != ExprAttribute && target->kind != ExprOther)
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

// names = (name ("." name)* ("as" name)? ","?)+
static void parseImportedNames(Parser *p) {
  do {
    do
      expectName(p);
    while (acceptFixed(p, "."));
    if (acceptFixed(p, "as"))
      expectName(p);
  } while (acceptFixed(p, ",") && !atFixed(p, ")"));
}

// import = "import" names | "from" "."* names? "import" ("*" | "("? names ")"?)
static void parseImport(Parser *p) {
  if (acceptFixed(p, "from")) {
    while (acceptFixed(p, ".") || acceptFixed(p, "..."))
      continue;
    if (!atFixed(p, "import"))
      parseImportedNames(p);
  }
  expectFixed(p, "import");
  bool isEnclosed = acceptFixed(p, "(");
  if (!acceptFixed(p, "*"))
    parseImportedNames(p);
  if (isEnclosed)
    expectFixed(p, ")");
}

// type-parameters = ("[" parameters "]")?
static void parseTypeParameters(Parser *p) {
  if (acceptFixed(p, "["))
    parseParameters(p, "]");
}

static bool atTypeAlias(const Parser *p) {
  if (!atWord(p, "type"))
    return false;
  Lexer ahead = p->lexer;
  return nextToken(&ahead).kind == TokenName;
}

// Parses an import, `del`, `global`, `nonlocal`, `raise` or a type alias, and
// returns its keyword. Returns null if none starts here.
static const char *parseOtherSimple(Parser *p) {
  const char *keyword = p->token.text;
  if (atFixed(p, "import") || atFixed(p, "from")) {
    parseImport(p);
    return "import";
  }
  if (acceptFixed(p, "del") || acceptFixed(p, "global") ||
      acceptFixed(p, "nonlocal")) {
    parseTargetList(p);
  } else if (acceptFixed(p, "raise")) {
    if (atExpression(p) && parseExpression(p) && acceptFixed(p, "from"))
      parseExpression(p);
  } else if (atTypeAlias(p)) {
    advance(p);
    expectName(p);
    parseTypeParameters(p);
    expectFixed(p, "=");
    parseExpression(p);
  } else {
    return NULL;
  }
  return keyword;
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
  const char *keyword = parseOtherSimple(p);
  return keyword ? otherStmt(p, position, keyword) : parseAssignment(p);
}

// line = simple (";" simple)* ";"? newline
static void parseLine(Parser *p, Stmts *list) {
  do
    VEC_PUSH(p->arena, *list, parseSimple(p));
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
    parseExpression(p);
  function->body = parseBlock(p);
  return stmt;
}

// clause = (item ("as" target)? ","?)* block
static void parseClause(Parser *p) {
  p->allowsAs = true;
  if (!atFixed(p, ":"))
    parseExpressionList(p);
  p->allowsAs = false;
  parseBlock(p);
}

// class = "class" name type-parameters call? block
static void parseClass(Parser *p) {
  Expr name = {ExprName, p->token.position};
  name.name = expectName(p);
  parseTypeParameters(p);
  if (acceptFixed(p, "("))
    parseCall(p, &name);
  parseBlock(p);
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

// match = "match" list ":" newline indent ("case" pattern guard? block)+ dedent
static void parseMatch(Parser *p) {
  parseExpressionList(p);
  expectFixed(p, ":");
  expectKind(p, TokenNewline, "the end of the line");
  expectKind(p, TokenIndent, "an indented block");
  while (atWord(p, "case")) {
    advance(p);
    p->allowsAs = true;
    parsePattern(p);
    p->allowsAs = false;
    if (acceptFixed(p, "if"))
      parseNamedExpression(p);
    parseBlock(p);
  }
  expectKind(p, TokenDedent, "'case'");
}

// Parses `class`, `with`, `try` or `match`, or returns null.
static Stmt *parseOtherCompound(Parser *p) {
  Token keyword = p->token;
  if (acceptFixed(p, "class")) {
    parseClass(p);
  } else if (acceptFixed(p, "with")) {
    parseClause(p);
  } else if (acceptFixed(p, "try")) {
    do
      parseClause(p);
    while (acceptFixed(p, "except") || acceptFixed(p, "else") ||
           acceptFixed(p, "finally"));
  } else if (atMatch(p)) {
    advance(p);
    parseMatch(p);
  } else {
    return NULL;
  }
  return otherStmt(p, keyword.position, keyword.text);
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
               : atFixed(p, "for")           ? parseControl(p, StmtFor)
                                             : parseOtherCompound(p);
  return isAsync ? otherStmt(p, position, "async") : stmt;
}

// statement = compound | line
static void parseStatement(Parser *p, Stmts *list) {
  if (p->token.kind == TokenIndent)
    failSyntax(&p->lexer, p->token.position,
               "this line is indented, but no block starts here");
  Stmt *stmt = parseCompound(p);
  if (stmt)
    VEC_PUSH(p->arena, *list, stmt);
  else
    parseLine(p, list);
}

bool parseFile(Interner *names, const char *source, size_t length, Stmts *file,
               SyntaxError *error) {
  jmp_buf failure;
  if (setjmp(failure))
    return false;
  Parser p = {{names, error, &failure}, names->arena};
  startLexer(&p.lexer, length ? source : "", length);
  advance(&p);
  while (p.token.kind != TokenEnd)
    parseStatement(&p, file);
  return true;
}
