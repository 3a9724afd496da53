#include "frontend/syntax/tokens.hpp"

#include <fmt/core.h>

#include "GridfuseParser.h"
#include "frontend/limits.hpp"

namespace gridfuse::frontend {
namespace {

using Parser = GridfuseParser;

/// CPython measures an indent twice, to refuse one whose meaning depends on the width of a tab.
struct Indent {
  int wideTabs = 0;
  int narrowTabs = 0;

  static Indent of(std::string_view line) {
    Indent indent;
    for (const char blank : line.substr(0, line.find_first_not_of(" \t\f"))) {
      indent = {blank == '\t' ? (indent.wideTabs / 8 + 1) * 8 : indent.wideTabs + 1,
                indent.narrowTabs + 1};
      if (blank == '\f') indent = {};
    }
    return indent;
  }
};

/// Python's keywords and signs that the language lacks, and what to write instead.
constexpr std::pair<std::string_view, std::string_view> kRefused[] = {
    {"class", "use functions, and tuples for records"},
    {"try", "test the condition with 'if'"},
    {"except", "test the condition with 'if'"},
    {"finally", "test the condition with 'if'"},
    {"with", "write its body without it"},
    {"global", "pass the value in and return the new one"},
    {"nonlocal", "pass the value in and return the new one"},
    {"del", "leave it out, as unused grids take no memory"},
    {"yield", "return a list"},
    {"async", "write a plain function"},
    {"await", "write a plain call"},
    {"{", "use tuples or lists for dicts and sets"},
};

/// Of all the items, arguments, targets and bounds that a file spells out, each of which is a tree.
constexpr Limit kWrittenItemLimit{2 * kItemLimit.most, kItemLimit.description};

class Layout {
 public:
  Layout(GridfuseLexer& lexer, std::string_view text, Places places)
      : lexer_(lexer), places_(places), nextIndent_(Indent::of(text)) {}

  Tokens run() {
    std::unique_ptr<antlr4::Token> token = lexer_.nextToken();
    for (; token->getType() != antlr4::Token::EOF; token = lexer_.nextToken()) {
      current_ = token.get();
      if (token->getType() == Parser::NEWLINE) {
        endLine(std::move(token));
        continue;
      }
      if (!lineStarted_) startLine();
      refuseForeign();
      count();
      if (!joinWords()) tokens_.push_back(std::move(token));
    }
    current_ = token.get();
    if (brackets_.size() > 1) {
      current_ = brackets_.back().opening;
      fail(fmt::format("'{}' is never closed", current_->getText()));
    }
    if (lineStarted_) add(Parser::NEWLINE);
    for (; indents_.size() > 1; indents_.pop_back()) add(Parser::DEDENT);
    tokens_.push_back(std::move(token));
    return std::move(tokens_);
  }

 private:
  /// An open bracket, or the line itself. The counts include those of the levels round it.
  struct Level {
    const antlr4::Token* opening = nullptr;
    int nesting = 0;
    int termsAtStart = 1;
    int terms = 1;
    int items = 0;
  };

  [[noreturn]] void fail(const std::string& message) const {
    throw Error(ErrorKind::Compile, places_.of(current_), message);
  }

  void add(std::size_t type) {
    auto token = std::make_unique<antlr4::CommonToken>(type);
    token->setLine(current_->getLine());
    token->setCharPositionInLine(current_->getCharPositionInLine());
    tokens_.push_back(std::move(token));
  }

  [[nodiscard]] std::size_t previous() const {
    return tokens_.empty() ? std::size_t{Parser::NEWLINE} : tokens_.back()->getType();
  }

  void endLine(std::unique_ptr<antlr4::Token> newline) {
    if (brackets_.size() > 1) return;
    nextIndent_ = Indent::of(newline->getText().substr(1));
    if (lineStarted_) {
      endStatement();
      tokens_.push_back(std::move(newline));
    }
    lineStarted_ = false;
    brackets_.back() = {};
  }

  void startLine() {
    lineStarted_ = true;
    // A function cut out of a longer file may start indented.
    if (indents_.empty()) indents_.push_back(nextIndent_);
    bool consistent = true;
    if (nextIndent_.wideTabs > indents_.back().wideTabs) {
      consistent = nextIndent_.narrowTabs > indents_.back().narrowTabs;
      kIndentLimit.enforce(std::ssize(indents_), places_.of(current_));
      indents_.push_back(nextIndent_);
      add(Parser::INDENT);
    }
    for (; indents_.size() > 1 && nextIndent_.wideTabs < indents_.back().wideTabs;
         indents_.pop_back()) {
      add(Parser::DEDENT);
    }
    if (nextIndent_.wideTabs != indents_.back().wideTabs)
      fail("this indent matches no outer block");
    if (!consistent || nextIndent_.narrowTabs != indents_.back().narrowTabs) {
      fail("this indent mixes tabs and spaces inconsistently");
    }
  }

  void refuseForeign() const {
    const std::size_t type = current_->getType();
    if (type == Parser::ASSIGN && previous() == Parser::COLON) {
      fail("':=' is not in the language; assign in a statement of its own");
    }
    if ((type == Parser::COMMA || type == Parser::SEMICOLON) && previous() == type) {
      fail(fmt::format("unexpected '{}'", current_->getText()));
    }
    if (type != Parser::NAME && type != Parser::UNKNOWN) return;
    const std::string text = current_->getText();
    for (const auto& [word, advice] : kRefused) {
      if (text == word) fail(fmt::format("'{}' is not in the language; {}", word, advice));
    }
    if (type == Parser::NAME) return;
    if (text == "'" || text == "\"") fail("this string is never closed");
    fail(fmt::format("invalid character {:?}", text));
  }

  /// Makes one token of `is not` and of `not in`.
  bool joinWords() {
    const bool isNot = previous() == Parser::IS && current_->getType() == Parser::NOT;
    const bool notIn = previous() == Parser::NOT && current_->getType() == Parser::IN;
    if (!isNot && !notIn) return false;
    auto& first = static_cast<antlr4::CommonToken&>(*tokens_.back());
    first.setType(isNot ? Parser::IS_NOT : Parser::NOT_IN);
    first.setText(isNot ? "is not" : "not in");
    return true;
  }

  void count() {
    const Location place = places_.of(current_);
    const bool afterOperand = std::exchange(afterOperand_, false);
    const int signs = std::exchange(signs_, 0);
    Level& level = brackets_.back();
    switch (current_->getType()) {
      case Parser::OPEN:
      case Parser::OPEN_SQUARE:
        kNestingLimit.enforce(level.nesting + signs + 1, place);
        countNode(place);
        brackets_.push_back({current_, level.nesting + signs + 1, level.terms, level.terms});
        return;
      case Parser::CLOSE:
      case Parser::CLOSE_SQUARE:
        if (brackets_.size() == 1) fail(fmt::format("'{}' closes nothing", current_->getText()));
        brackets_.pop_back();
        [[fallthrough]];
      case Parser::NAME:
      case Parser::NUMBER:
      case Parser::STRING:
      case Parser::TRUE:
      case Parser::FALSE:
      case Parser::NONE:
      case Parser::ELLIPSIS: afterOperand_ = true; return;
      case Parser::COMMA:
        kItemLimit.enforce(++level.items, place);
        kWrittenItemLimit.enforce(++items_, place);
        level.terms = level.termsAtStart;
        return;
      case Parser::SEMICOLON: level.terms = level.termsAtStart; return endStatement();
      case Parser::DOT:
      case Parser::COLON:
      case Parser::ASSIGN: return kWrittenItemLimit.enforce(++items_, place);
      case Parser::UPDATE:
      case Parser::ELSE: return;
      case Parser::LAMBDA:
        // A comma between its parameters does not end the expression that it is in.
        ++level.termsAtStart;
        return kTermLimit.enforce(++level.terms, place);
      case Parser::NOT:
      case Parser::PLUS:
      case Parser::MINUS:
      case Parser::TILDE:
      case Parser::STAR:
      case Parser::POWER:
        if (afterOperand) break;
        signs_ = signs + 1;
        if (signs > 0) countNode(place);
        return kNestingLimit.enforce(level.nesting + signs_, place);
      default: break;
    }
    if (!afterOperand) return;
    kTermLimit.enforce(++level.terms, place);
    countNode(place);
  }

  /// An operator, a bracket or a statement with neither is a step of elaboration or more. Parsing
  /// millions of them before they are refused would take gigabytes.
  void countNode(Location place) { kNodeLimit.enforce(++nodes_, place); }

  void endStatement() {
    if (nodes_ == nodesBeforeStatement_) countNode(places_.of(current_));
    nodesBeforeStatement_ = nodes_;
  }

  GridfuseLexer& lexer_;
  Places places_;
  Tokens tokens_;
  const antlr4::Token* current_ = nullptr;
  Indent nextIndent_;
  std::vector<Indent> indents_;
  std::vector<Level> brackets_{1};
  bool lineStarted_ = false;
  bool afterOperand_ = false;
  int signs_ = 0;
  int nodes_ = 0;
  int nodesBeforeStatement_ = 0;
  int items_ = 0;
};

}  // namespace

Location Places::of(const antlr4::Token* first, const antlr4::Token* last) const {
  const int line = static_cast<int>(first->getLine()) - 1;
  const int column = static_cast<int>(first->getCharPositionInLine());
  return {start.file, start.line + line, column + (line == 0 ? start.column : 1),
          std::max(1, static_cast<int>(last->getStopIndex() - first->getStartIndex()) + 1)};
}

Tokens layOut(GridfuseLexer& lexer, std::string_view text, Places places) {
  return Layout(lexer, text, places).run();
}

}  // namespace gridfuse::frontend
