// Directives.h: the custom directives of the dialect's assembly formats. Ops
// pass their printers one argument more than attributes do: the op.
#ifndef TILEC_BINDINGS_DIRECTIVES_H
#define TILEC_BINDINGS_DIRECTIVES_H

namespace tile {
static void appendToString(MlirStringRef piece, void *string) {
  *static_cast<std::string *>(string) += unwrap(piece);
}

static ParseResult parseNode(AsmParser &parser, FormulaNode &node) {
  SMLoc place = parser.getCurrentLocation();
  std::string text, fault;
  if (parser.parseString(&text))
    return failure();
  Formula formula = ::parseFormula(wrap(parser.getContext()), wrap(text),
                                   appendToString, &fault);
  if (!formula)
    return parser.emitError(place, "malformed formula: ") << fault;
  node = *formula;
  return success();
}

static void printNode(AsmPrinter &printer, const FormulaNode &node) {
  std::string text;
  printFormulaTo(&node, appendToString, &text);
  printer.printString(text);
}

template <class Attr>
ParseResult parseFormula(AsmParser &parser, Attr &result) {
  FormulaNode node;
  if (parseNode(parser, node))
    return failure();
  result = FormulaAttr::get(parser.getContext(), node);
  return success();
}

static void printFormula(AsmPrinter &printer, Attribute formula) {
  printNode(printer, cast<FormulaAttr>(formula).getNode());
}

static ParseResult
parseEntries(AsmParser &parser, Attribute &result,
             AsmParser::Delimiter delimiter = AsmParser::Delimiter::None) {
  SmallVector<Attribute> entries;
  ParseResult status = parser.parseCommaSeparatedList(
      delimiter, [&] { return parseFormula(parser, entries.emplace_back()); });
  result = ArrayAttr::get(parser.getContext(), entries);
  return status;
}

static void printEntries(AsmPrinter &printer, Attribute entries) {
  llvm::interleaveComma(cast<ArrayAttr>(entries), printer,
                        [&](Attribute entry) { printFormula(printer, entry); });
}

template <class Attr>
ParseResult parseFormulas(AsmParser &parser, Attr &result) {
  Attribute entries;
  if (parseEntries(parser, entries, AsmParser::Delimiter::Square))
    return failure();
  result = FormulasAttr::get(parser.getContext(), entries);
  return success();
}

static void printFormulas(AsmPrinter &printer, Attribute list) {
  printEntries(printer << "[", cast<FormulasAttr>(list).getEntries());
  printer << "]";
}

template <class Attr> ParseResult parseWord(AsmParser &parser, Attr &result) {
  std::string word;
  ParseResult status = parser.parseKeywordOrString(&word);
  result = StringAttr::get(parser.getContext(), word);
  return status;
}

static void printWord(AsmPrinter &printer, Attribute word) {
  printer.printKeywordOrString(cast<StringAttr>(word));
}

#define PRINTER_FOR_OPS(name)                                                  \
  static void name(AsmPrinter &printer, Operation *, Attribute attribute) {    \
    name(printer, attribute);                                                  \
  }
PRINTER_FOR_OPS(printFormula)
PRINTER_FOR_OPS(printFormulas)
PRINTER_FOR_OPS(printWord)
} // namespace tile

#endif
