// ParseExpr.c: Python's expressions. Each rule stands above its function.
#include "Parser.h"

#include "tilec/Support/Map.h"

#include <string.h>

Token advance(Parser *p) {
  Token token = p->token;
  p->token = nextToken(&p->lexer);
  return token;
}

bool atFixed(const Parser *p, const char *text) {
  return p->token.kind == TokenFixed && *p->token.text == *text &&
         !strcmp(p->token.text, text);
}

bool acceptFixed(Parser *p, const char *text) {
  if (!atFixed(p, text))
    return false;
  advance(p);
  return true;
}

void failExpected(Parser *p, const char *wanted) {
  static const char *const kinds[] = {[TokenEnd] = "the end of the file",
                                      [TokenNewline] = "the end of the line",
                                      [TokenIndent] = "an indented line",
                                      [TokenDedent] = "the end of the block",
                                      [TokenInteger] = "a number",
                                      [TokenFloat] = "a number",
                                      [TokenOtherNumber] = "a number",
                                      [TokenString] = "a string",
                                      [TokenFormat] = "a string",
                                      [TokenOtherString] = "a string"};
  const char *found = kinds[p->token.kind];
  failSyntax(&p->lexer, p->token.position, "expected %s, but found %s", wanted,
             found ? found : arenaFormat(p->arena, "'%s'", p->token.text));
}

void expectFixed(Parser *p, const char *text) {
  if (!acceptFixed(p, text))
    failExpected(p, arenaFormat(p->arena, "'%s'", text));
}

Name expectName(Parser *p) {
  if (p->token.kind != TokenName)
    failExpected(p, "a name");
  return advance(p).text;
}

void descend(Parser *p) {
  if (++p->depth > MaxNesting)
    failSyntax(&p->lexer, p->token.position, "the code nests more than %d deep",
               MaxNesting);
}

static Expr *newExpr(Parser *p, ExprKind kind, Position position) {
  Expr *expr = ARENA_NEW(p->arena, Expr);
  expr->kind = kind;
  expr->position = position;
  return expr;
}

// `part` may be null.
static Expr *otherExpr(Parser *p, Position position, const char *construct,
                       Expr *part) {
  Expr *expr = newExpr(p, ExprOther, position);
  expr->construct = construct;
  if (part)
    VEC_PUSH(p->arena, expr->parts, part);
  return expr;
}

static Expr *starredExpr(Parser *p, Position position, Operator op,
                         Expr *operand) {
  Expr *expr = newExpr(p, ExprStarred, position);
  expr->unary.op = op;
  expr->unary.operand = operand;
  return expr;
}

bool atExpression(const Parser *p) {
  static const char *const starters[] = {
      "(",   "[",   "{",      "-",     "+",    "~",    "*",
      "...", "not", "lambda", "await", "None", "True", "False"};
  if (p->token.kind != TokenFixed)
    return p->token.kind >= TokenName;
  for (int i = 0; i < COUNT_OF(starters); i++)
    if (atFixed(p, starters[i]))
      return true;
  return false;
}

void noteTarget(Parser *p, Expr *target) {
  VEC_PUSH(p->arena, p->sideTargets, target);
}

static Expr *parseOperators(Parser *p, Precedence least);
typedef Expr *(*Rule)(Parser *p);

// item = ("*" bit-or | named-expression) ("as" target)?
static Expr *parseItem(Parser *p) {
  Position position = p->token.position;
  Expr *item = acceptFixed(p, "*") ? starredExpr(p, position, OperatorMultiply,
                                                 parseExpression(p))
                                   : parseNamedExpression(p);
  if (p->allowsAs && acceptFixed(p, "as"))
    noteTarget(p, parseOperators(p, PrecedenceBitOr));
  return item;
}

// target = "*"? bit-or
static Expr *parseTarget(Parser *p) {
  Position position = p->token.position;
  bool isStarred = acceptFixed(p, "*");
  Expr *target = parseOperators(p, PrecedenceBitOr);
  return isStarred ? starredExpr(p, position, OperatorMultiply, target)
                   : target;
}

// Parses `("," rule)* ","?` after `first`. Any comma makes a tuple.
static Expr *parseTupleRest(Parser *p, Position position, Expr *first,
                            Rule rule) {
  if (!atFixed(p, ","))
    return first;
  Expr *tuple = newExpr(p, ExprTuple, position);
  VEC_PUSH(p->arena, tuple->items, first);
  while (acceptFixed(p, ",") &&
         (atExpression(p) || (atFixed(p, ":") && p->lexer.bracketCount)))
    VEC_PUSH(p->arena, tuple->items, rule(p));
  return tuple;
}

static Expr *parseTuple(Parser *p, Rule rule) {
  Position position = p->token.position;
  return parseTupleRest(p, position, rule(p), rule);
}

Expr *parseTargetList(Parser *p) { return parseTuple(p, parseTarget); }

static Expr *parsePatternItem(Parser *p) {
  Expr *item = parseTarget(p);
  if (acceptFixed(p, "as"))
    noteTarget(p, parseTarget(p));
  return item;
}

// A `case` pattern is an expression that stops before its guard.
Expr *parsePattern(Parser *p) { return parseTuple(p, parsePatternItem); }

// expression-list = "yield" "from"? items? | items
Expr *parseExpressionList(Parser *p) {
  Position position = p->token.position;
  if (!acceptFixed(p, "yield"))
    return parseTuple(p, parseItem);
  p->hasYield = true;
  bool hasValue = acceptFixed(p, "from") || atExpression(p);
  return otherExpr(p, position, "'yield'",
                   hasValue ? parseTuple(p, parseItem) : NULL);
}

// comprehension = ("async"? "for" targets "in" or ("if" or)*)+
static Expr *parseComprehension(Parser *p, Expr *element) {
  if (!atFixed(p, "async") && !atFixed(p, "for"))
    return element;
  Expr *expr = newExpr(p, ExprComprehension, p->token.position);
  expr->comprehension.element = element;
  while (acceptFixed(p, "async") || atFixed(p, "for")) {
    expectFixed(p, "for");
    Generator generator = {parseTargetList(p)};
    expectFixed(p, "in");
    generator.subject = parseOperators(p, PrecedenceOr);
    while (acceptFixed(p, "if"))
      VEC_PUSH(p->arena, generator.conditions, parseOperators(p, PrecedenceOr));
    VEC_PUSH(p->arena, expr->comprehension.generators, generator);
  }
  return expr;
}

// group = "(" (expression-list | item comprehension)? ")", or the same in "[]"
static Expr *parseGroup(Parser *p, Position position, const char *closer) {
  Expr *group = newExpr(p, ExprTuple, position);
  if (atFixed(p, "yield")) {
    group = parseExpressionList(p);
  } else if (!atFixed(p, closer)) {
    Expr *item = parseItem(p), *first = parseComprehension(p, item);
    if (*closer == ']' && first == item && !atFixed(p, ","))
      VEC_PUSH(p->arena, group->items, first);
    else
      group = parseTupleRest(p, position, first, parseItem);
  }
  expectFixed(p, closer);
  group->isList |= *closer == ']';
  return group;
}

// braces = "{" (("**" bit-or | item (":" item)?) comprehension? ","?)* "}"
static Expr *parseBraces(Parser *p, Position position) {
  Expr *braces = newExpr(p, ExprDict, position);
  bool isSet = false;
  while (!atFixed(p, "}")) {
    Expr *key = acceptFixed(p, "**") ? NULL : parseItem(p);
    Expr *value = !key || acceptFixed(p, ":") ? parseItem(p) : NULL;
    isSet |= !value;
    Expr *element = value ? value : key,
         *whole = parseComprehension(p, element);
    if (whole != element) {
      whole->comprehension.key = value ? key : NULL;
      braces = whole;
      break;
    }
    VEC_PUSH(p->arena, braces->items, key);
    VEC_PUSH(p->arena, braces->items, value);
    if (!acceptFixed(p, ","))
      break;
  }
  expectFixed(p, "}");
  return isSet ? otherExpr(p, position, "a set", braces) : braces;
}

static bool atString(const Parser *p) {
  TokenKind kind = p->token.kind;
  return kind == TokenString || kind == TokenFormat || kind == TokenOtherString;
}

// strings = string+
static Expr *parseStrings(Parser *p) {
  Expr *expr = newExpr(p, ExprString, p->token.position);
  VEC(Token) tokens = {0};
  const char *construct = NULL;
  while (atString(p)) {
    expr->kind = p->token.kind == TokenFormat ? ExprFormat : expr->kind;
    construct = p->token.kind == TokenOtherString ? p->token.text : construct;
    VEC_PUSH(p->arena, tokens, advance(p));
  }
  if (construct)
    return otherExpr(p, expr->position, construct, NULL);
  VEC(char) joined = {0};
  FOR_EACH (token, tokens)
    for (const char *c = token->text; *c; c++) {
      VEC_PUSH(p->arena, joined, *c);
      if (expr->kind == ExprFormat && token->kind == TokenString &&
          strchr("{}", *c))
        VEC_PUSH(p->arena, joined, *c);
    }
  expr->string =
      internBytes(p->lexer.names, joined.at ? joined.at : "", joined.count);
  return expr;
}

// atom = name | number | strings | "True" | "False" | "None" | "..." | group
//      | braces
static Expr *parseAtom(Parser *p) {
  Position position = p->token.position;
  if (atString(p))
    return parseStrings(p);
  if (p->token.kind == TokenOtherNumber)
    return otherExpr(p, position, advance(p).text, NULL);
  if (acceptFixed(p, "("))
    return parseGroup(p, position, ")");
  if (acceptFixed(p, "["))
    return parseGroup(p, position, "]");
  if (acceptFixed(p, "{"))
    return parseBraces(p, position);

  Expr atom;
  if (p->token.kind == TokenName)
    atom = (Expr){ExprName, position, .name = p->token.text};
  else if (p->token.kind == TokenInteger)
    atom = (Expr){ExprInteger, position, .integer = p->token.integer};
  else if (p->token.kind == TokenFloat)
    atom = (Expr){ExprFloat, position, .real = p->token.real};
  else if (atFixed(p, "True") || atFixed(p, "False"))
    atom = (Expr){ExprBool, position, .integer = atFixed(p, "True")};
  else if (atFixed(p, "None") || atFixed(p, "..."))
    atom = (Expr){atFixed(p, "None") ? ExprNone : ExprEllipsis, position};
  else
    failExpected(p, "an expression");
  advance(p);
  return memcpy(ARENA_NEW(p->arena, Expr), &atom, sizeof(atom));
}

// argument = "**" expression | name "=" item | item comprehension?
static Argument parseArgument(Parser *p) {
  Argument argument = {.position = p->token.position};
  if (acceptFixed(p, "**")) {
    argument.value =
        starredExpr(p, argument.position, OperatorPower, parseExpression(p));
    return argument;
  }
  argument.value = parseComprehension(p, parseItem(p));
  if (argument.value->kind == ExprName && acceptFixed(p, "=")) {
    argument.keyword = argument.value->name;
    argument.value = parseItem(p);
  }
  return argument;
}

// call = "(" (argument ","?)* ")"
Expr *parseCall(Parser *p, Expr *callee) {
  Expr *call = newExpr(p, ExprCall, callee->position);
  call->call.callee = callee;
  bool hasKeyword = false;
  while (!atFixed(p, ")")) {
    Argument argument = parseArgument(p);
    if (hasKeyword && !argument.keyword && argument.value->kind != ExprStarred)
      failSyntax(&p->lexer, argument.position,
                 "a positional argument cannot follow a keyword argument");
    hasKeyword |= argument.keyword != NULL;
    VEC_PUSH(p->arena, call->call.arguments, argument);
    if (!acceptFixed(p, ","))
      break;
  }
  if (!acceptFixed(p, ")"))
    failExpected(p, "',' or ')'");
  return call;
}

// index = item | expression? ":" expression? (":" expression?)?
static Expr *parseIndex(Parser *p) {
  Position position = p->token.position;
  Expr *start = atFixed(p, ":") ? NULL : parseItem(p);
  if (!acceptFixed(p, ":"))
    return start;
  Expr *slice = newExpr(p, ExprSlice, position);
  slice->slice.start = start;
  if (atExpression(p))
    slice->slice.stop = parseExpression(p);
  if (acceptFixed(p, ":") && atExpression(p))
    slice->slice.step = parseExpression(p);
  return slice;
}

// primary = atom ("." name | call | "[" index ("," index)* ","? "]")*
static Expr *parsePrimary(Parser *p) {
  int depth = p->depth;
  Expr *expr = parseAtom(p);
  for (;; descend(p)) {
    Expr *base = expr;
    if (acceptFixed(p, ".")) {
      expr = newExpr(p, ExprAttribute, p->token.position);
      expr->attribute.base = base;
      expr->attribute.name = expectName(p);
    } else if (acceptFixed(p, "(")) {
      expr = parseCall(p, base);
    } else if (acceptFixed(p, "[")) {
      expr = newExpr(p, ExprSubscript, base->position);
      expr->subscript.base = base;
      expr->subscript.index = parseTuple(p, parseIndex);
      expectFixed(p, "]");
    } else {
      p->depth = depth;
      return expr;
    }
  }
}

// The infix operator that starts here, or OperatorCount.
static Operator peekInfix(const Parser *p) {
  if (atFixed(p, "not"))
    return OperatorNotIn;
  for (Operator op = OperatorAdd; op <= OperatorOr; op++)
    if (atFixed(p, operatorSpelling(op)))
      return op;
  return OperatorCount;
}

static Link parseLink(Parser *p, Operator op) {
  Link link = {op, advance(p).position};
  if (op == OperatorNotIn)
    expectFixed(p, "in");
  if (op == OperatorIs && acceptFixed(p, "not"))
    link.op = OperatorIsNot;
  link.operand = parseOperators(
      p, op == OperatorPower ? PrecedenceUnary : operatorPrecedence(op) + 1);
  return link;
}

// prefixed = ("not" | "-" | "+" | "~") operators | "await"? primary
static Expr *parsePrefixed(Parser *p, Precedence least) {
  Position position = p->token.position;
  for (Operator op = OperatorNot; op <= OperatorInvert; op++) {
    if (operatorPrecedence(op) < least || !acceptFixed(p, operatorSpelling(op)))
      continue;
    Expr *expr = newExpr(p, ExprUnary, position);
    expr->unary.op = op;
    expr->unary.operand = parseOperators(p, operatorPrecedence(op));
    return expr;
  }
  bool isAwaited = acceptFixed(p, "await");
  Expr *primary = parsePrimary(p);
  return isAwaited ? otherExpr(p, position, "'await'", primary) : primary;
}

// operators = prefixed (infix operators)*, binding at least as tightly as
// `least`
static Expr *parseOperators(Parser *p, Precedence least) {
  descend(p);
  Expr *left = parsePrefixed(p, least);
  Operator op = peekInfix(p);
  while (op != OperatorCount && operatorPrecedence(op) >= least) {
    Precedence level = operatorPrecedence(op);
    Expr *chain = newExpr(p, ExprChain, left->position);
    chain->chain.first = left;
    for (; op != OperatorCount && operatorPrecedence(op) == level;
         op = peekInfix(p))
      VEC_PUSH(p->arena, chain->chain.links, parseLink(p, op));
    left = chain;
  }
  p->depth--;
  return left;
}

// parameter = ("*" | "**")? name (":" item)? ("=" expression)?
static Parameter parseParameter(Parser *p, bool allowsAnnotation) {
  Parameter parameter = {.position = p->token.position};
  parameter.name = expectName(p);
  if (allowsAnnotation && acceptFixed(p, ":"))
    parameter.annotation = parseItem(p);
  if (acceptFixed(p, "="))
    parameter.initial = parseExpression(p);
  return parameter;
}

// parameters = ((parameter | "/" | "*") ","?)* closer
Parameters parseParameters(Parser *p, const char *closer) {
  Parameters parameters = {0};
  Map seen = {p->arena};
  bool isKeywordOnly = false;
  while (!atFixed(p, closer)) {
    bool takesKeywords = acceptFixed(p, "**");
    bool isStarred = takesKeywords || acceptFixed(p, "*");
    isKeywordOnly |= isStarred;
    if (!isStarred && acceptFixed(p, "/")) {
      FOR_EACH (earlier, parameters)
        earlier->isPositionalOnly = true;
    } else if (!isStarred || !atFixed(p, ",")) {
      Parameter parameter = parseParameter(p, *closer != ':');
      parameter.isKeywordOnly = isKeywordOnly;
      parameter.isVariadic = isStarred;
      parameter.takesKeywords = takesKeywords;
      if (mapGet(&seen, parameter.name))
        failSyntax(&p->lexer, parameter.position,
                   "there is already a parameter named '%s'", parameter.name);
      mapSet(&seen, parameter.name, parameter.name);
      VEC_PUSH(p->arena, parameters, parameter);
    }
    if (!acceptFixed(p, ","))
      break;
  }
  if (!acceptFixed(p, closer))
    failExpected(p, arenaFormat(p->arena, "',' or '%s'", closer));
  return parameters;
}

// lambda = "lambda" parameters expression
static Expr *parseLambda(Parser *p, Position position) {
  descend(p);
  Expr *expr = newExpr(p, ExprLambda, position);
  Function *function = expr->lambda = ARENA_NEW(p->arena, Function);
  *function =
      (Function){"lambda", position, .parameters = parseParameters(p, ":")};
  Stmt *result = ARENA_NEW(p->arena, Stmt);
  Exprs outer = p->sideTargets;
  p->sideTargets = (Exprs){0};
  *result = (Stmt){StmtReturn, position, .value = parseExpression(p)};
  result->sideTargets = p->sideTargets;
  p->sideTargets = outer;
  VEC_PUSH(p->arena, function->body, result);
  p->depth--;
  return expr;
}

// expression = lambda | or ("if" or "else" expression)?
Expr *parseExpression(Parser *p) {
  Position position = p->token.position;
  if (acceptFixed(p, "lambda"))
    return parseLambda(p, position);
  Expr *then = parseOperators(p, PrecedenceOr);
  if (!atFixed(p, "if"))
    return then;
  Expr *expr = newExpr(p, ExprConditional, advance(p).position);
  descend(p);
  expr->conditional.then = then;
  expr->conditional.condition = parseOperators(p, PrecedenceOr);
  expectFixed(p, "else");
  expr->conditional.otherwise = parseExpression(p);
  p->depth--;
  return expr;
}

// named-expression = (name ":=")? expression
Expr *parseNamedExpression(Parser *p) {
  Expr *expr = parseExpression(p);
  if (expr->kind != ExprName || !atFixed(p, ":="))
    return expr;
  Position position = advance(p).position;
  noteTarget(p, expr);
  Expr *named = otherExpr(p, position, "':='", parseExpression(p));
  named->assigned = expr;
  return named;
}
