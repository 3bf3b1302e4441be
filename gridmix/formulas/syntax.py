"""Tokenizing, parsing and validating the text of a formula."""

import ast
import difflib
import inspect
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from gridmix.errors import InputError, LimitError
from gridmix.formulas.distributions import LOG_DENSITIES
from gridmix.formulas.functions import CDF_LOGS, FUNCTIONS, INTERNAL_FUNCTIONS
from gridmix.formulas.hints import DISTRIBUTION_SUFFIXES, suggest_function

MAX_LENGTH = 20_000  # characters in a formula
MAX_TERMS = 2_000  # terms in one flat sum, or factors in one flat product
MAX_DEPTH = 100  # nesting depth of brackets or operations

_SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    |(?P<superscript>⁻?[{_SUPERSCRIPT_DIGITS}]+)
    |(?P<operator>(?:and|or|not)\b|\*\*|[<>=!]=|&&?|\|\|?|[-+*/%^<>(),≤≥≠])
    |(?P<name>[π∞√]|[^\W\d{_SUPERSCRIPT_DIGITS}][^\W{_SUPERSCRIPT_DIGITS}]*)
    |(?P<text>['‘’‚][^'‘’]*['‘’]|["“”„][^"“”]*["“”])
    |(?P<invalid>\S)""",
    re.VERBOSE,
)
# A one-to-one translation, so that column numbers still refer to the original text.
_ASCII_OPERATORS = str.maketrans("−–‐·⋅∙×∗÷⁄", "---*****//")
_SYMBOLS = {"π": "pi", "∞": "inf", "√": "sqrt", "^": "**", "≤": "<=", "≥": ">=", "≠": "!="}
_SYMBOLS |= {"&": "and", "&&": "and", "||": "or"}
_CHARACTER_HINTS = {
    "=": "write == to compare, or <= or >=",
    "!": "write factorial(n), or `not` for a negation",
    "~": "write y ~ normal(mu, sigma) as normal_lpdf(y | mu, sigma)",
    ".": "write a function by its bare name, as in exp(x), and a column a.b as a_b",
} | dict.fromkeys("[]{}", "use round brackets")
_CHARACTER_HINTS |= dict.fromkeys("'‘’\"“”", "put a level between two quotes, as in sex == 'male'")
_PRECEDENCE_GROUPS = {ast.Add: "sum", ast.Sub: "sum", ast.Mult: "product", ast.Div: "product"}


class _Token(NamedTuple):
    kind: str
    text: str
    column: int


@lru_cache(maxsize=64)
def parse(text: str) -> ast.expr:
    """Return `build_tree(text)`, which is shared between callers and must not be modified."""
    return build_tree(text)


def build_tree(text: str) -> ast.expr:
    """Return a new syntax tree of `text`, with its calls validated.

    A name's `col_offset` is its 1-based column in `text`. Quoted text occurs only as the right operand of
    `name == text` or `name != text`.
    """
    if len(text) > MAX_LENGTH:
        raise LimitError(f"the formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    if not text.strip():
        raise InputError("the formula is empty; write one, such as exp(-x^2)")
    tokens = list(_replace_bars(_tokenize(text)))
    _check_token_order(text, tokens)
    # Names are replaced with placeholders, so that Python keywords such as `lambda` are valid names.
    placeholders = {"name": "_{}", "text": "'{}'"}
    source = " ".join(
        placeholders.get(token.kind, _format_python_token(token)).format(i) for i, token in enumerate(tokens)
    )
    try:
        tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        offset = max((error.offset or 1) - 1, 0)
        token = tokens[source.count(" ", 0, offset)]  # one space separates consecutive tokens
        cause = f"{token.text!r} is unexpected"
        raise fault(text, token.column, cause, "put its subexpression in brackets") from None
    except RecursionError, MemoryError:
        raise _build_nesting_error() from None
    _check_depth(tree, 1)
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            _, node.id, node.col_offset = tokens[int(node.id[1:])]
    _restore_text(text, tree, tokens)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            _check_call(text, node.func, len(node.args))
    return tree


def scan_names(text: str) -> set[str]:
    """Return the names in `text`, which need not be a valid formula."""
    return {match[0] for match in _TOKEN.finditer(text) if match.lastgroup == "name"}


def bare_names(tree: ast.expr) -> list[ast.Name]:
    """Return the name nodes of `tree` that are not called as functions, from left to right."""
    called_names = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called_names]
    return sorted(names, key=lambda name: name.col_offset)


def find_text_comparisons(tree: ast.expr) -> dict[ast.Name, ast.Constant]:
    """Return the name and the quoted level of each comparison such as `sex == 'male'`."""
    comparisons = {}
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ast.Name() as name, [ast.Eq() | ast.NotEq()], [ast.Constant(str()) as constant]):
                comparisons[name] = constant
    return comparisons


def level(node: ast.expr) -> str | None:
    """Return "sum" for an addition or subtraction, "product" for a multiplication or division, or None."""
    return _PRECEDENCE_GROUPS.get(type(node.op)) if isinstance(node, ast.BinOp) else None


def flatten(node: ast.expr) -> tuple[ast.expr, list[tuple[type[ast.operator], ast.expr]]]:
    """Return a + b − c as (a, [(+, b), (−, c)]), and a product likewise, to avoid deep recursion."""
    kind, rest = level(node), []
    while isinstance(node, ast.BinOp) and level(node) == kind:
        rest.append((type(node.op), node.right))
        node = node.left
    return node, rest[::-1]


def fault(text: str, column: int, cause: str, hint: str) -> InputError:
    """Return an InputError with `cause`, an excerpt of `text` around `column`, and `hint`."""
    start, end = max(column - 40, 0), column + 30
    excerpt = "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
    return InputError(f"{cause} at column {column} of {excerpt!r}; {hint}")


def suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return "did you mean …? " with the `known_names` that resemble `name`, or "" if there are none."""
    by_lower_case = {other.lower(): other for other in known_names}
    close_matches = difflib.get_close_matches(name.lower(), by_lower_case)
    return (
        f"did you mean {' or '.join(by_lower_case[other] for other in close_matches)}? "
        if close_matches
        else ""
    )


def _tokenize(text: str) -> Iterator[_Token]:
    """Yield the tokens of `text`, inserting `*` for the implicit products in 2x, 2(…), πx and x²y."""
    ascii_text, factor_end = text.translate(_ASCII_OPERATORS), -1
    for match in _TOKEN.finditer(ascii_text):
        kind, lexeme, column = str(match.lastgroup), match[0], match.start() + 1
        if kind == "invalid":
            hint = _CHARACTER_HINTS.get(lexeme, "use numbers, names, functions, + - * / ^ and comparisons")
            raise fault(text, column, f"{lexeme!r} is not allowed", hint)
        if match.start() == factor_end and (kind == "name" or lexeme == "("):
            # Many read 1/2s as 1/(2s), and e^2x as e^(2x); a guess would change the target silently.
            if re.search(r"(/|\be\s*\^)[\s+-]*[0-9.]+$", ascii_text[max(factor_end - 40, 0) : factor_end]):
                hint = "add brackets or a *, as in 1/(2x) or 1/2*x"
                raise fault(text, column, "the implicit product is ambiguous", hint)
            yield _Token("operator", "*", column)
        if kind == "superscript":
            yield _Token("operator", "**", column)
            yield _Token("number", unicodedata.normalize("NFKC", lexeme).translate(_ASCII_OPERATORS), column)
        elif kind == "text":
            yield _Token(kind, text[match.start() : match.end()], column)
        else:
            yield _Token(kind, _SYMBOLS.get(lexeme, lexeme), column)
        if kind in ("number", "superscript") or lexeme == "π":
            factor_end = match.end()


def _replace_bars(tokens: Iterable[_Token]) -> Iterator[_Token]:
    """Replace the bar in Stan's normal_lpdf(y | mu, sigma) with a comma, and any other bar with `or`."""
    expects_bar, previous = [False], ""  # for each open bracket, whether a bar would end a variate
    for token in tokens:
        if token.text == "(":
            expects_bar.append(previous.endswith(DISTRIBUTION_SUFFIXES))
        elif token.text == ")" and len(expects_bar) > 1:
            expects_bar.pop()
        elif token.text == "|":
            token = token._replace(text="," if expects_bar[-1] else "or")
        if token.text == ",":
            expects_bar[-1] = False
        previous = token.text
        yield token


def _restore_text(text: str, tree: ast.expr, tokens: list[_Token]) -> None:
    """Replace the placeholders of quoted text, and move each to the right of its comparison."""
    for node in ast.walk(tree):
        match node:
            case ast.Compare(ast.Constant(str()) as constant, _, [name]):
                node.left, node.comparators = name, [constant]
    compared = set(find_text_comparisons(tree).values())
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            _, quoted, column = tokens[int(node.value)]
            if node not in compared:
                hint = "compare text with one column, as in (sex == 'male') or (sex != 'male')"
                raise fault(text, column, f"the text {quoted[1:-1][:40]!r} is not allowed", hint)
            node.value = unicodedata.normalize("NFC", quoted[1:-1].strip())


def _format_python_token(token: _Token) -> str:
    return repr(float(token.text)).replace("inf", "1e999") if token.kind == "number" else token.text


def _check_token_order(text: str, tokens: list[_Token]) -> None:
    """Check that values and operators alternate and that brackets match, which Python reports poorly."""
    open_brackets: list[tuple[int, bool]] = []  # each open bracket's column, and whether it is a call's
    follows_value = follows_name = False
    for kind, lexeme, column in tokens:
        opens_value = kind != "operator" or lexeme in ("(", "not")
        if follows_value and opens_value and not (lexeme == "(" and follows_name):
            raise fault(text, column, f"an operator is missing before {lexeme!r}", "write * for a product")
        if lexeme == ")" and not open_brackets:
            raise fault(text, column, "')' is unmatched", "remove it or add a '('")
        if not follows_value and not opens_value and lexeme not in ("+", "-"):
            hint = "write abs(x) for |x|" if lexeme == "or" else "add a number or a name"
            raise fault(text, column, "a value is missing", hint)
        if lexeme == "," and not (open_brackets and open_brackets[-1][1]):
            raise fault(text, column, "a comma is outside any function", "write decimals with a point")
        if lexeme == "(":
            open_brackets.append((column, follows_name))
        elif lexeme == ")":
            open_brackets.pop()
        if len(open_brackets) > MAX_DEPTH:
            raise _build_nesting_error()
        follows_value, follows_name = kind != "operator" or lexeme == ")", kind == "name"
    if not follows_value:
        raise fault(text, tokens[-1].column, "the formula ends unexpectedly", "add a number or a name")
    if open_brackets:
        raise fault(text, open_brackets[-1][0], "'(' is never closed", "add a ')'")


def _check_depth(node: ast.expr, depth: int) -> None:
    if level(node):
        first, rest = flatten(node)
        children = [first, *(operand for _, operand in rest)]
    else:
        children = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    if depth > MAX_DEPTH or len(children) > MAX_TERMS:
        raise _build_nesting_error()
    for child in children:
        _check_depth(child, depth + 1)


def _build_nesting_error() -> LimitError:
    return LimitError(
        f"the formula nests more than {MAX_DEPTH} deep or has more than {MAX_TERMS:,} terms in a row; "
        "simplify it, or pass a function from Python"
    )


def _check_call(text: str, name: ast.Name, argument_count: int) -> None:
    """Raise InputError unless `name` is a public function that accepts `argument_count` arguments."""
    if name.id not in FUNCTIONS or name.id in INTERNAL_FUNCTIONS:
        hint = suggest_function(name.id)
        raise fault(text, name.col_offset, f"unknown function {name.id!r}", hint)
    arity = FUNCTIONS[name.id].arity
    if argument_count != (arity or max(argument_count, 2)):
        cause = f"{name.id} is given {argument_count} argument{'s' * (argument_count > 1)}"
        hint = f"give it {arity or '2 or more'}"
        if function := LOG_DENSITIES.get(CDF_LOGS.get(name.id, name.id)):
            hint = f"write {name.id}({', '.join(inspect.signature(function).parameters)})"
        raise fault(text, name.col_offset, cause, hint)
