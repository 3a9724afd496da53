// Turns the contexts of ANTLR's parser into a syntax tree.

#include "frontend/syntax/parse.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "GridfuseParser.h"
#include "frontend/limits.hpp"
#include "frontend/syntax/nodes.hpp"
#include "frontend/syntax/recognise.hpp"
#include "frontend/syntax/strings.hpp"
#include "frontend/syntax/text.hpp"
#include "frontend/syntax/tokens.hpp"

namespace gridfuse::frontend {
namespace {

using Parser = GridfuseParser;

Operator operatorOf(std::string_view spelling) {
  return static_cast<Operator>(std::ranges::find(kOperators, spelling, &OperatorInfo::spelling) -
                               std::begin(kOperators));
}

class TreeBuilder {
 public:
  explicit TreeBuilder(Places places) : places_(places) {}

  /// Builds a statement whose own blocks are built already.
  void finish(Parser::StatementContext& context) { statement(context, finished_[&context]); }

  Syntax block(const std::vector<Parser::StatementContext*>& statements, Location location) {
    Nodes all;
    all.reserve(statements.size());
    for (Parser::StatementContext* context : statements) {
      std::ranges::move(finished_.extract(context).mapped(), std::back_inserter(all));
    }
    return make(Form::Block, location, std::move(all));
  }

 private:
  Location at(const antlr4::ParserRuleContext& context) const {
    return places_.of(context.start, context.stop);
  }

  std::string nameOf(const antlr4::Token* token) const {
    return decodeName(token->getText(), places_.of(token));
  }

  Syntax name(const antlr4::Token* token) const {
    return make(Form::Name, places_.of(token), {}, nameOf(token));
  }

  Syntax build(Parser::BlockContext& context) {
    if (context.single == nullptr) return block(context.statements, at(context));
    Nodes all;
    for (Parser::SimpleContext* part : context.single->parts) simple(*part, all);
    return make(Form::Block, at(context), std::move(all));
  }

  template <class Context>
  Syntax optional(Context* context) {
    return context != nullptr ? build(*context) : Syntax{};
  }

  template <class Context>
  Nodes each(const std::vector<Context*>& contexts, Nodes all = {}) {
    all.reserve(all.size() + contexts.size());
    for (Context* context : contexts) all.push_back(build(*context));
    return all;
  }

  /// One item, or a tuple if a comma was written.
  Syntax listed(Nodes items, const antlr4::Token* comma, Location location) {
    return comma == nullptr ? std::move(items[0]) : make(Form::Tuple, location, std::move(items));
  }

  void statement(Parser::StatementContext& context, Nodes& into) {
    if (context.single != nullptr) {
      for (Parser::SimpleContext* part : context.single->parts) simple(*part, into);
    } else if (context.branch != nullptr) {
      into.push_back(build(*context.branch));
    } else if (context.function != nullptr) {
      into.push_back(build(*context.function));
    } else {
      into.push_back(build(*context.repeat));
    }
  }

  Syntax build(Parser::IfStatementContext& context) {
    const bool hasElse = context.blocks.size() > context.conditions.size();
    Syntax rest = hasElse ? build(*context.blocks.back()) : make(Form::Block, at(context));
    for (std::size_t k = context.conditions.size(); k-- > 0;) {
      rest = make(Form::If, at(*context.conditions[k]),
                  nodes(build(*context.conditions[k]), build(*context.blocks[k]), std::move(rest)));
    }
    return rest;
  }

  Syntax build(Parser::LoopContext& context) {
    if (context.otherwise != nullptr) {
      fail(places_.of(context.otherwise),
           "a loop cannot have an 'else'; set a flag before 'break'");
    }
    const Location heading = places_.of(context.start, context.body->start);
    if (context.condition != nullptr) {
      return make(Form::While, heading, nodes(build(*context.condition), build(*context.body)));
    }
    return make(Form::For, heading,
                nodes(build(*context.source), build(*context.body), build(*context.names)));
  }

  Syntax build(Parser::DefinitionContext& context) {
    for (Parser::ExpressionContext* decorator : context.decorators) {
      const Syntax syntax = build(*decorator);
      if ((syntax.form == Form::Call ? syntax[0] : syntax).text == "jit") continue;
      fail(syntax.location, "decorators are not in the language; call the function instead");
    }
    const Location location = places_.of(context.name);
    Syntax value = function(context.parameters, build(*context.body), location);
    value.text = nameOf(context.name);
    return make(Form::Assign, location, nodes(std::move(value), name(context.name)));
  }

  Syntax annotation(Parser::LambdaParameterContext& /*context*/) { return {}; }
  Syntax annotation(Parser::ParameterContext& context) {
    Syntax written = optional(context.annotation);
    if (written.form != Form::String) return written;
    try {
      return embedded(written.text, written.location);
    } catch (const Error&) {
      return {};  // As in Python, an annotation may be prose.
    }
  }

  template <class Context>
  Syntax function(const std::vector<Context*>& parameters, Syntax body, Location location) {
    kArgumentLimit.enforce(std::ssize(parameters), location);
    Nodes all = nodes(std::move(body));
    Passing passing = Passing::Positional;
    for (Context* context : parameters) {
      const std::size_t mark = context->mark != nullptr ? context->mark->getType() : 0;
      if (mark == Parser::POWER)
        fail(at(*context), "'**' needs dicts; name each parameter instead");
      if (mark == Parser::STAR && passing != Passing::Positional)
        fail(at(*context), "a second '*'");
      if (mark == Parser::STAR) passing = Passing::KeywordOnly;
      if (context->name == nullptr) continue;
      if (passing == Passing::Positional && context->fallback == nullptr && all.size() > 1 &&
          !all.back()[0].isMissing()) {
        fail(at(*context), "a parameter without a default follows one that has a default");
      }
      all.push_back(make(Form::Parameter, at(*context),
                         nodes(optional(context->fallback), annotation(*context)),
                         nameOf(context->name)));
      all.back().passing = mark == Parser::STAR ? Passing::Rest : passing;
    }
    return make(Form::Function, location, std::move(all), "lambda");
  }

  std::string pathOf(const Parser::DottedNameContext& context) const {
    std::string path;
    for (const antlr4::Token* word : context.words)
      path += (path.empty() ? "" : ".") + nameOf(word);
    return path;
  }

  void imports(Parser::SimpleContext& context, Nodes& into) {
    const auto module = [&] {
      return make(Form::Import, at(*context.module), {}, pathOf(*context.module));
    };
    if (context.module != nullptr && pathOf(*context.module) == "__future__") return;
    if (context.imported == nullptr)
      return into.push_back(make(Form::ImportAll, at(context), nodes(module())));
    for (const Parser::AliasContext* alias : context.imported->aliases) {
      const antlr4::Token* first = alias->path->start;
      const bool renamed = alias->name != nullptr;
      Syntax value =
          context.module != nullptr
              ? make(Form::Attribute, at(*alias), nodes(module()), pathOf(*alias->path))
              : make(Form::Import, at(*alias), {}, renamed ? pathOf(*alias->path) : nameOf(first));
      into.push_back(make(Form::Assign, at(*alias),
                          nodes(std::move(value), name(renamed ? alias->name : first))));
    }
  }

  void simple(Parser::SimpleContext& context, Nodes& into) {
    const Location location = at(context);
    Nodes values = each(context.values);
    const auto add = [&](Form form) { into.push_back(make(form, location, std::move(values))); };
    switch (context.keyword != nullptr ? context.keyword->getType() : 0) {
      case Parser::PASS: return;
      case Parser::BREAK: return add(Form::Break);
      case Parser::CONTINUE: return add(Form::Continue);
      case Parser::IMPORT:
      case Parser::FROM: return imports(context, into);
      case Parser::RETURN: values.resize(1); return add(Form::Return);
      case Parser::RAISE: values.resize(1); return add(Form::Raise);
      case Parser::ASSERT:
        values = nodes(build(*context.condition), optional(context.message));
        return add(Form::Assert);
      default: break;
    }
    if (values.size() == 1) return context.annotation != nullptr ? void() : add(Form::Discard);
    std::ranges::rotate(values, values.end() - 1);
    if (context.update == nullptr) return add(Form::Assign);
    const std::string spelling = context.update->getText();
    add(Form::Update);
    into.back().op = operatorOf(std::string_view(spelling).substr(0, spelling.size() - 1));
  }

  Syntax build(Parser::TargetsContext& context) {
    return listed(each(context.values), context.comma, at(context));
  }

  Syntax build(Parser::ExpressionsContext& context) {
    return listed(each(context.values), context.comma, at(context));
  }

  Syntax build(Parser::ExpressionContext& context) {
    if (context.value == nullptr) {
      return function(context.parameters,
                      make(Form::Return, at(*context.rest), nodes(build(*context.rest))),
                      at(context));
    }
    if (context.condition == nullptr) return build(*context.value);
    return make(Form::Conditional, at(context),
                nodes(build(*context.condition), build(*context.value), build(*context.rest)));
  }

  /// A place in a flat operation.
  struct Cursor {
    std::span<Parser::OperandContext* const> operands;
    std::span<Parser::InfixContext* const> operators;
    std::size_t operand = 0;
    std::size_t sign = 0;
  };

  Syntax build(Parser::OperationContext& context) {
    Cursor cursor{context.operands, context.operators};
    return group(cursor, 0);
  }

  Syntax build(Parser::OperandContext& context) {
    Parser::OperandContext* const only = &context;
    Cursor cursor{{&only, 1}, {}};
    return group(cursor, 0);
  }

  /// Precedence climbing: takes operators that bind at least as tightly as `least`.
  Syntax group(Cursor& cursor, int least) {
    const Parser::OperandContext& first = *cursor.operands[cursor.operand];
    const antlr4::Token* start =
        cursor.sign < first.signs.size() ? first.signs[cursor.sign]->start : first.value->start;
    const auto soFar = [&] { return places_.of(start, cursor.operands[cursor.operand]->stop); };
    Syntax left = prefixed(cursor, least);
    for (bool chained = false; cursor.operand < cursor.operators.size();) {
      const Operator op = operatorOf(cursor.operators[cursor.operand]->start->getText());
      const int precedence = infoOf(op).precedence;
      if (precedence < least) break;
      ++cursor.operand;
      cursor.sign = 0;
      Syntax right = group(cursor, op == Operator::Power ? precedence : precedence + 1);
      if (!chained || !isComparison(op)) {
        left = make(Form::Binary, op, soFar(), nodes(std::move(left), std::move(right)));
        chained = isComparison(op);
        continue;
      }
      if (left.form == Form::Binary) {
        left.form = Form::Chain;
        left.children[1] =
            make(Form::Unary, left.op, left.location, nodes(std::move(left.children[1])));
      }
      left.location = soFar();
      left.children.push_back(make(Form::Unary, op, soFar(), nodes(std::move(right))));
    }
    return left;
  }

  Syntax prefixed(Cursor& cursor, int least) {
    Parser::OperandContext& context = *cursor.operands[cursor.operand];
    if (cursor.sign == context.signs.size()) return primary(context);
    const antlr4::Token* sign = context.signs[cursor.sign++]->start;
    const Operator op = operatorOf(sign->getText());
    if (op == Operator::Power)
      fail(places_.of(sign), "'**' needs dicts; name each argument instead");
    const bool starred = op == Operator::Times;
    const int precedence =
        starred ? 1 : infoOf(op == Operator::Not ? op : Operator::Invert).precedence;
    if (precedence < std::min(least, infoOf(Operator::Invert).precedence)) {
      fail(places_.of(sign), fmt::format("unexpected '{}'", sign->getText()));
    }
    Syntax operand = group(cursor, precedence);
    return make(starred ? Form::Starred : Form::Unary, op,
                places_.of(sign, cursor.operands[cursor.operand]->stop), nodes(std::move(operand)));
  }

  Syntax primary(Parser::OperandContext& context) {
    Syntax value = build(*context.value);
    for (Parser::TrailerContext* trailer : context.trailers) {
      const Location location = places_.of(context.value->start, trailer->stop);
      if (trailer->name != nullptr) {
        value = make(Form::Attribute, location, nodes(std::move(value)), nameOf(trailer->name));
      } else if (trailer->subscripts.empty()) {
        value = call(each(trailer->arguments, nodes(std::move(value))), location);
      } else {
        Syntax index = listed(each(trailer->subscripts), trailer->comma, at(*trailer));
        value = make(Form::Subscript, location, nodes(std::move(value), std::move(index)));
      }
    }
    return value;
  }

  static Syntax call(Nodes parts, Location location) {
    kArgumentLimit.enforce(std::ssize(parts) - 1, location);
    for (std::size_t k = 2; k < parts.size(); ++k) {
      if (parts[k - 1].form == Form::Keyword && parts[k].form != Form::Keyword) {
        fail(parts[k].location, "a positional argument follows a keyword argument");
      }
    }
    return make(Form::Call, location, std::move(parts));
  }

  Syntax build(Parser::ArgumentContext& context) {
    Syntax value = build(*context.value);
    if (context.clauses != nullptr) {
      value = comprehension(Form::Generator, std::move(value), *context.clauses, at(context));
    }
    if (context.named != nullptr) {
      if (value.form != Form::Name) fail(value.location, "expected a name before '='");
      return make(Form::Keyword, at(context), nodes(build(*context.named)), value.text);
    }
    return value;
  }

  Syntax build(Parser::SubscriptContext& context) {
    if (context.rest == nullptr) return build(*context.from);
    return make(
        Form::Slice, at(context),
        nodes(optional(context.from), optional(context.rest->to), optional(context.rest->step)));
  }

  Syntax comprehension(Form form, Syntax element, Parser::ComprehensionContext& context,
                       Location location) {
    return make(form, location, each(context.clauses, nodes(std::move(element))));
  }

  Syntax build(Parser::ClauseContext& context) {
    return make(Form::Clause, at(context),
                each(context.filters, nodes(build(*context.names), build(*context.source))));
  }

  Syntax build(Parser::AtomContext& context) {
    const Location location = at(context);
    const std::size_t type = context.start->getType();
    switch (type) {
      case Parser::NAME: return name(context.start);
      case Parser::STRING: {
        std::vector<std::string> tokens(context.strings.size());
        std::ranges::transform(context.strings, tokens.begin(), &antlr4::Token::getText);
        return joinStrings(tokens, location);
      }
      case Parser::NONE: return make(Form::None, location);
      case Parser::ELLIPSIS: return make(Form::Ellipsis, location);
      case Parser::TRUE:
      case Parser::FALSE:
        return {.form = Form::Number,
                .location = location,
                .number = {Type::Bool, Bits{type == Parser::TRUE}}};
      case Parser::NUMBER: {
        std::string digits = context.start->getText();
        return {.form = (digits.back() | ' ') == 'j' ? Form::Imaginary : Form::Number,
                .location = location,
                .number = decodeNumber(std::move(digits), location)};
      }
      default: break;
    }
    const Form form = type == Parser::OPEN ? Form::Tuple : Form::List;
    if (context.contents == nullptr) return make(form, location);
    Nodes items = each(context.contents->values);
    if (context.contents->clauses != nullptr) {
      return comprehension(form == Form::List ? Form::Comprehension : Form::Generator,
                           std::move(items[0]), *context.contents->clauses, location);
    }
    if (form == Form::List) return make(form, location, std::move(items));
    return listed(std::move(items), context.contents->comma, location);
  }

  Places places_;
  std::unordered_map<const Parser::StatementContext*, Nodes> finished_;
};

}  // namespace

Syntax parse(std::string_view text, Location start) {
  const Places places{start};
  TreeBuilder builder(places);
  Syntax file;
  recognise(
      text, places, [&](Parser::StatementContext& statement) { builder.finish(statement); },
      [&](Parser::FileContext& whole) { file = builder.block(whole.statements, start); });
  return file;
}

}  // namespace gridfuse::frontend
