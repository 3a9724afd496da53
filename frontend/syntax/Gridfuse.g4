// The grammar of .expr files.
//
// Every decision is LL(1), so the generated parser is plain recursive descent and has no prediction
// tables to warm up. For that, and to keep parse trees shallow, an operation is a flat list of
// operands, which parse.cpp groups by precedence. tokens.cpp adds INDENT and DEDENT, joins the
// two-word operators and drops the newlines that end no statement.
grammar Gridfuse;

tokens { INDENT, DEDENT, IS_NOT, NOT_IN }

@parser::members {
  // parse.cpp makes each statement a tree at its end, and frees the contexts of its parts.
  std::function<void()> startStatement;
  std::function<void(antlr4::ParserRuleContext&)> endStatement;
}

file: statements+=statement* EOF;

statement
@init { startStatement(); }
@after { endStatement(*$ctx); }
  : single=line | branch=ifStatement | repeat=loop | function=definition;

block: COLON (single=line | NEWLINE INDENT statements+=statement+ DEDENT);

ifStatement:
    IF conditions+=expression blocks+=block
    (ELIF conditions+=expression blocks+=block)*
    (ELSE blocks+=block)?;

loop:
    (WHILE condition=expression | FOR names=targets IN source=expressions) body=block
    (otherwise=ELSE block)?;

definition:
    (AT decorators+=expression NEWLINE)*
    DEF name=NAME OPEN (parameters+=parameter (COMMA parameters+=parameter?)*)? CLOSE
    ('->' expression)? body=block;

parameter:
    mark=(STAR | POWER | SLASH) (name=NAME (COLON annotation=expression)?)?
  | name=NAME (COLON annotation=expression)? (ASSIGN fallback=expression)?;

line: parts+=simple (SEMICOLON parts+=simple?)* NEWLINE;

simple:
    keyword=(PASS | BREAK | CONTINUE)
  | keyword=(RETURN | RAISE) (values+=expressions)?
  | keyword=ASSERT condition=expression (COMMA message=expression)?
  | keyword=IMPORT imported=importList
  | keyword=FROM module=dottedName IMPORT (STAR | OPEN imported=importList CLOSE | imported=importList)
  | values+=expressions (
        COLON annotation=expression (ASSIGN values+=expressions)?
      | update=UPDATE values+=expressions
      | (ASSIGN values+=expressions)*);

importList: aliases+=alias (COMMA aliases+=alias?)*;
alias: path=dottedName (AS name=NAME)?;
dottedName: words+=NAME (DOT words+=NAME)*;

targets: values+=operand (comma=COMMA values+=operand?)*;
expressions: values+=expression (comma=COMMA values+=expression?)*;

expression:
    value=operation (IF condition=operation ELSE rest=expression)?
  | LAMBDA (parameters+=lambdaParameter (COMMA parameters+=lambdaParameter?)*)? COLON rest=expression;

lambdaParameter: mark=(STAR | POWER | SLASH) (name=NAME)? | name=NAME (ASSIGN fallback=expression)?;

operation: operands+=operand (operators+=infix operands+=operand)*;

infix:
    OR | AND | IN | NOT_IN | IS | IS_NOT | COMPARISON | BITWISE
  | PLUS | MINUS | STAR | SLASH | AT | POWER | '//' | '%';

operand: signs+=prefix* value=atom trailers+=trailer*;

prefix: NOT | PLUS | MINUS | TILDE | STAR | POWER;

atom:
    NAME | NUMBER | strings+=STRING+ | TRUE | FALSE | NONE | ELLIPSIS
  | OPEN (contents=items)? CLOSE
  | OPEN_SQUARE (contents=items)? CLOSE_SQUARE;

items: values+=expression (clauses=comprehension | (comma=COMMA values+=expression?)*);

comprehension: clauses+=clause+;
clause: FOR names=targets IN source=operation (IF filters+=operation)*;

trailer:
    DOT name=NAME
  | OPEN (arguments+=argument (COMMA arguments+=argument?)*)? CLOSE
  | OPEN_SQUARE subscripts+=subscript (comma=COMMA subscripts+=subscript?)* CLOSE_SQUARE;

argument: value=expression (ASSIGN named=expression | clauses=comprehension)?;

subscript: from=expression (rest=sliceRest)? | rest=sliceRest;
sliceRest: COLON (to=expression)? (COLON (step=expression)?)?;

AND: 'and';
AS: 'as';
ASSERT: 'assert';
BREAK: 'break';
CONTINUE: 'continue';
DEF: 'def';
ELIF: 'elif';
ELSE: 'else';
FALSE: 'False';
FOR: 'for';
FROM: 'from';
IF: 'if';
IMPORT: 'import';
IN: 'in';
IS: 'is';
LAMBDA: 'lambda';
NONE: 'None';
NOT: 'not';
OR: 'or';
PASS: 'pass';
RAISE: 'raise';
RETURN: 'return';
TRUE: 'True';
WHILE: 'while';

OPEN: '(';
CLOSE: ')';
OPEN_SQUARE: '[';
CLOSE_SQUARE: ']';
COMMA: ',';
COLON: ':';
SEMICOLON: ';';
DOT: '.';
ELLIPSIS: '...';
ASSIGN: '=';
PLUS: '+';
MINUS: '-';
STAR: '*';
SLASH: '/';
POWER: '**';
AT: '@';
TILDE: '~';
BITWISE: [&|^] | '<<' | '>>';
COMPARISON: [<>] | [<>=!] '=';
UPDATE: ([-+*/%@&|^] | '**' | '//' | '<<' | '>>') '=';

// text.cpp checks the digits of a number, and the characters of a name beyond ASCII.
NUMBER: '0' [xXoObB] [0-9a-fA-F_]+ | (DIGITS ('.' DIGITS?)? | '.' DIGITS) ([eE] [-+]? DIGITS)? [jJ]?;
fragment DIGITS: [0-9] ('_'? [0-9])*;

STRING: ([rRuUfF] | [rR] [fF] | [fF] [rR])? (
    '"""' ('\\' . | ~'\\')*? '"""'
  | '\'\'\'' ('\\' . | ~'\\')*? '\'\'\''
  | '"' ('\\' . | ~["\\\n])* '"'
  | '\'' ('\\' . | ~['\\\n])* '\'');

NAME: [a-zA-Z_\u0080-\u{10FFFF}] [a-zA-Z0-9_\u0080-\u{10FFFF}]*;

NEWLINE: '\n' [ \t\f]*;
SPACE: ([ \t\f]+ | '\\\n' | '#' ~'\n'*) -> skip;
UNKNOWN: .;
