"""Finds the reason codes that source code can produce, by following each `code` argument back to its literals."""

import ast
from collections import defaultdict


def produced_codes(sources):
    """Takes source text by file name. Returns the codes, and the files with a code that cannot be followed."""
    modules = {name: list(ast.walk(ast.parse(text))) for name, text in sources.items()}
    everything = [node for nodes in modules.values() for node in nodes]
    errors, constants = _error_classes(everything), _assignments(everything)
    positions = dict.fromkeys(errors, 0) | {"Reason": None} | _functions_that_take_a_code(everything, errors)
    codes, computed = set(), set()
    for name, nodes in modules.items():
        values = {name: found for name, found in constants.items() if name.isupper()} | _assignments(nodes)
        takers = positions | dict.fromkeys(_variables_that_hold_an_error_class(nodes, errors), 0)
        for call in nodes:
            if isinstance(call, ast.Call) and (callee := _last_name(call.func)) in takers:
                for argument in _code_arguments(call, takers[callee]):
                    found = set(_literals(argument, values))
                    codes |= found - {None}
                    computed |= {name} if None in found else set()
    return codes, computed


def _last_name(node):
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _error_classes(nodes):
    classes, errors = [node for node in nodes if isinstance(node, ast.ClassDef)], {"PagefleetError"}
    while more := {one.name for one in classes if errors & set(map(_last_name, one.bases))} - errors:
        errors |= more
    return errors


def _functions_that_take_a_code(nodes, errors):
    """The position of `code: str` by function, or None if it is keyword-only. The function must build a reason."""
    positions = {}
    for function in nodes:
        if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef) and function.name != "__init__":
            names = [one.arg for one in function.args.args if one.arg not in ("self", "cls")]
            calls = {_last_name(one.func) for one in ast.walk(function) if isinstance(one, ast.Call)}
            builds_a_reason = calls & {"Reason", *errors}
            if builds_a_reason and "code" in (*names, *(one.arg for one in function.args.kwonlyargs)):
                positions[function.name] = names.index("code") if "code" in names else None
    return positions


def _variables_that_hold_an_error_class(nodes, errors):
    for node in nodes:
        if isinstance(node, ast.arg) and isinstance(hint := node.annotation, ast.Subscript):
            if _last_name(hint.value) == "type" and errors & set(map(_last_name, ast.walk(hint))):
                yield node.arg
        elif isinstance(node, ast.Assign) and _last_name(getattr(node.value, "body", None)) in errors:
            yield _last_name(node.targets[0])


def _assignments(nodes):
    """Every value that each name is given. A parameter called `code` has none, since its callers are examined."""
    values = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Assign):
            target, value = node.targets[0], node.value
            unpacks = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
            for name, part in zip(target.elts, value.elts, strict=False) if unpacks else [(target, value)]:
                if isinstance(name, ast.Name):
                    values[name.id].append(part)
        elif isinstance(node, ast.arg) and node.arg == "code":
            values.setdefault("code", [])
    return dict(values)


def _code_arguments(call, position):
    by_position = [] if position is None else call.args[position : position + 1]
    return by_position + [keyword.value for keyword in call.keywords if keyword.arg == "code"]


def _literals(node, values):
    """Yields None for a value that cannot be followed."""
    match node:
        case ast.Constant(value=str(code)):
            yield code
        case ast.Attribute(attr="code"):
            pass  # It passes on a code that was produced elsewhere.
        case ast.IfExp(body=first, orelse=second):
            yield from (*_literals(first, values), *_literals(second, values))
        case ast.Starred(value=inner) | ast.Subscript(value=inner, slice=ast.Slice()) | ast.Tuple(elts=[inner, *_]):
            yield from _literals(inner, values)
        case ast.Name(id=name) if name in values:
            others = {other: found for other, found in values.items() if other != name}
            yield from (code for value in values[name] for code in _literals(value, others))
        case _:
            yield None
