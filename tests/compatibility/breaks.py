"""The changes between two JSON Schemas, or two OpenAPI files, that could break a program written for the older."""

_BOUNDS = {
    **dict.fromkeys(("minimum", "exclusiveMinimum", "minLength", "minItems"), max),
    **dict.fromkeys(("maximum", "exclusiveMaximum", "maxLength", "maxItems"), min),
}


class Comparison:
    """What users send may only widen. What they receive may only narrow. No property may be removed from either."""

    def __init__(self, old_root, new_root, *, users_send):
        self._roots, self._users_send, self._open = (old_root, new_root), users_send, set()

    def breaks(self, old, new, where):
        if (pair := (id(old), id(new))) in self._open:  # A schema may be recursive.
            return []
        self._open.add(pair)
        olds, news = (_alternatives(one, root) for one, root in zip((old, new), self._roots, strict=True))
        if self._users_send:
            tries = [[self._one(before, after, where) for after in news] for before in olds]
        else:
            tries = [[self._one(before, after, where) for before in olds] for after in news]
        self._open.remove(pair)
        found = [fault for faults in tries for fault in min(faults, key=_wrong_type_last)]
        changed = self._users_send and "default" in old and not _keeps_default(new.get("default"), old["default"])
        return found + [f"{where}: its default changed"] * changed

    def _one(self, old, new, where):
        narrow, wide = (old, new) if self._users_send else (new, old)
        if "type" in wide and (narrow.get("type"), wide["type"]) not in ((wide["type"],) * 2, ("integer", "number")):
            return [f"{where}: its type changed"]
        faults = [f"{where}: its {rule} changed" for rule in _rules_broken(narrow, wide)]
        faults += [f"{where}.{name}: whether it is required changed" for name in _required(wide) - _required(narrow)]
        for name, schema in old.get("properties", {}).items():
            now = new.get("properties", {}).get(name)
            faults += [f"{where}.{name}: it is gone"] if now is None else self.breaks(schema, now, f"{where}.{name}")
        befores, afters = _members(old), _members(new)
        for key in sorted(befores.keys() | afters.keys()):
            faults += self.breaks(befores.get(key, {}), afters.get(key, {}), f"{where}[{key}]")
        was_open, is_open = (one.get("additionalProperties") is not False for one in (old, new))
        if self._users_send and was_open and not is_open:
            faults.append(f"{where}: it no longer takes other names")
        return faults


def _wrong_type_last(faults):
    return any(fault.endswith("type changed") for fault in faults), len(faults)


def _keeps_default(new, old):
    """Whether a default is unchanged. One that is a dict may gain keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(_keeps_default(new.get(name), value) for name, value in old.items())
    return new == old


def _required(schema):
    return set(schema.get("required", ()))


def _members(schema):
    inner = {name: schema.get(name) for name in ("items", "additionalProperties")} | schema.get("patternProperties", {})
    inner |= {str(index): one for index, one in enumerate(schema.get("prefixItems", []))}
    return {key: one for key, one in inner.items() if isinstance(one, dict)}


def _rules_broken(narrow, wide):
    for bound, tighter in _BOUNDS.items():
        if bound in wide and (bound not in narrow or tighter(narrow[bound], wide[bound]) != narrow[bound]):
            yield bound
    yield from (rule for rule in ("pattern", "format") if rule in wide and narrow.get(rule) != wide[rule])
    values = [set(one.get("enum", [one["const"]] if "const" in one else [])) for one in (narrow, wide)]
    if values[1] and not (values[0] and values[0] <= values[1]):
        yield "set of values"


def _alternatives(schema, root):
    if "$ref" in schema:
        target = root
        for part in schema["$ref"].split("/")[1:]:
            target = target[part]
        return _alternatives(target, root)
    choices = schema.get("anyOf") or schema.get("oneOf")
    return [one for choice in choices for one in _alternatives(choice, root)] if choices else [schema]


def schema_breaks(old, new, *, users_send):
    return Comparison(old, new, users_send=users_send).breaks(old, new, "")


def openapi_breaks(old, new):
    return [
        fault
        for users_send in (True, False)
        for fault in Comparison(old, new, users_send=users_send).breaks(
            _operations(old, users_send), _operations(new, users_send), ""
        )
    ]


def _operations(document, users_send):
    """One schema, with a property for each route and webhook."""
    routes = {f"{method} {path}": one for path, methods in document["paths"].items() for method, one in methods.items()}
    if users_send:
        return {"properties": {name: _request(operation) for name, operation in routes.items()}}
    replies = {
        name: {status: _body(one) for status, one in route["responses"].items()} for name, route in routes.items()
    }
    events = {name: _body(methods["post"]["requestBody"]) for name, methods in document["webhooks"].items()}
    return {"properties": {name: {"properties": statuses} for name, statuses in replies.items()} | events}


def _request(operation):
    body = operation.get("requestBody", {})
    parts = {f"{one['in']} {one['name']}": one for one in operation["parameters"]} | {
        "body": body | {"schema": _body(body)}
    }
    return {
        "properties": {name: part["schema"] for name, part in parts.items()},
        "required": [name for name, part in parts.items() if part.get("required")],
    }


def _body(holder):
    return {"properties": {kind: content["schema"] for kind, content in holder.get("content", {}).items()}}
