#include "frontend/syntax/recognise.hpp"

#include <utility>

#include "frontend/syntax/exit_delay.hpp"
#include "frontend/syntax/text.hpp"

namespace gridfuse::frontend {
namespace {

using Parser = GridfuseParser;

class StopAtFirstError : public antlr4::DefaultErrorStrategy {
 public:
  explicit StopAtFirstError(Places places) : places_(places) {}

  void sync(antlr4::Parser* /*parser*/) override {}
  antlr4::Token* recoverInline(antlr4::Parser* parser) override { stop(*parser); }
  void reportError(antlr4::Parser* parser, const antlr4::RecognitionException& /*why*/) override {
    stop(*parser);
  }

 private:
  static std::string describe(std::size_t type, const std::string& quoted) {
    if (type == Parser::NEWLINE) return "end of line";
    if (type == Parser::INDENT) return "indent";
    if (type == Parser::DEDENT) return "end of block";
    return type == antlr4::Token::EOF ? "end of file" : quoted;
  }

  [[noreturn]] void stop(antlr4::Parser& parser) const {
    constexpr std::size_t kLongestQuote = 40;
    const antlr4::Token* found = parser.getCurrentToken();
    const std::string text = found->getText();
    // A sign pasted from a document, such as a minus, is taken for a name.
    if (found->getType() == Parser::NAME) decodeName(text, places_.of(found));
    std::string message =
        "unexpected " +
        describe(found->getType(), text.size() > kLongestQuote ? "text" : "'" + text + "'");
    const antlr4::misc::IntervalSet expected = parser.getExpectedTokens();
    if (expected.size() == 1) {
      const auto type = static_cast<std::size_t>(expected.getMinElement());
      const std::string literal = parser.getVocabulary().getLiteralName(type);
      if (type == Parser::INDENT) message = "expected an indented block";
      if (type == Parser::NAME) message += "; expected a name";
      if (!literal.empty()) message += "; expected " + literal;
    }
    throw Error(ErrorKind::Compile, places_.of(found), message);
  }

  Places places_;
};

/// Gives each statement contexts of its own, which take several times the memory of its tree.
class ContextStack {
 public:
  explicit ContextStack(Parser& parser) : current_(parser.getTreeTracker()) {}
  ~ContextStack() {
    while (!outer_.empty()) pop();
  }
  ContextStack(const ContextStack&) = delete;
  ContextStack& operator=(const ContextStack&) = delete;

  void push() { outer_.push_back(std::exchange(current_, {})); }
  void pop() {
    current_.reset();
    current_ = std::move(outer_.back());
    outer_.pop_back();
  }

 private:
  antlr4::tree::ParseTreeTracker& current_;
  std::vector<antlr4::tree::ParseTreeTracker> outer_;
};

}  // namespace

void recognise(std::string_view text, Places places,
               const std::function<void(GridfuseParser::StatementContext&)>& endStatement,
               const std::function<void(GridfuseParser::FileContext&)>& endFile) {
  const ExitDelay delay;
  antlr4::ANTLRInputStream characters{std::string(text)};
  GridfuseLexer lexer(&characters);
  antlr4::ListTokenSource source(layOut(lexer, text, places));
  antlr4::CommonTokenStream tokens(&source);
  Parser parser(&tokens);
  // The grammar's labels hold all that the tree needs.
  parser.setBuildParseTree(false);
  parser.setErrorHandler(std::make_shared<StopAtFirstError>(places));
  ContextStack contexts(parser);
  parser.startStatement = [&] { contexts.push(); };
  parser.endStatement = [&](antlr4::ParserRuleContext& statement) {
    endStatement(static_cast<Parser::StatementContext&>(statement));
    contexts.pop();
  };
  endFile(*parser.file());
}

}  // namespace gridfuse::frontend
