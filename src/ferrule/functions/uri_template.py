"""Matching URIs against RFC 6570 templates.

A regular expression would backtrack for ages on `{a}-{b}-{c}-{d}` and a long URI. Here the template is a row of steps.
One pass from the right finds, for each step, every position from which the rest can match; one from the left then
picks among them. A set of positions is an integer whose bit n means "n characters remain", so a step costs a few
integer operations, each linear in the URI's length.
"""

import re
from functools import cache
lazy from urllib.parse import quote, unquote

from msgspec import Struct
from msgspec.structs import replace

from ferrule.protocol.errors import DefinitionError

Values = dict[str, str | list[str]]

# What comes before an operator's first value, and between its values.
_OPERATORS = {
    "": ("", ","),
    "+": ("", ","),
    "#": ("#", ","),
    ".": (".", "."),
    "/": ("/", "/"),
    ";": (";", ";"),
    "?": ("?", "&"),
    "&": ("&", "&"),
}
_NAMED = (";", "?", "&")


class _Variable(Struct, frozen=True):
    name: str
    explode: bool
    max_length: int | None


class _Step(Struct, frozen=True):
    """Fixed text, and then, if it has variables, a run of any characters but `stops`."""

    lead: str
    variables: tuple[_Variable, ...] = ()
    operator: str = ""
    stops: str = ""

    @property
    def optional(self) -> bool:
        return bool(self.lead and self.variables)


class UriTemplate:
    def __init__(self, text: str) -> None:
        self.text = text
        self._steps = _with_stops(_parse(text))
        self._start = "" if not self._steps or self._steps[0].variables else self._steps.pop(0).lead
        self.variables = list(dict.fromkeys(variable.name for step in self._steps for variable in step.variables))

    def match(self, uri: str) -> Values | None:
        """The decoded variables. Those that the URI leaves out are absent, and exploded ones are lists."""
        try:
            uri = _normalise(uri)
            return self._read(uri[len(self._start) :]) if uri.startswith(self._start) else None
        except _NoMatch, UnicodeError:
            return None

    def _read(self, text: str) -> Values:
        found: list[tuple[_Variable, str | list[str]]] = []
        left = len(text)
        plan = _plan(self._steps, text)
        for step, (starts, _), (preferred, possible) in zip(self._steps, plan, plan[1:], strict=False):
            if not starts >> left & 1:
                if not step.optional:
                    raise _NoMatch
                continue
            left -= len(step.lead)
            if step.variables:
                rest = text[len(text) - left :]
                longest, shortest = _longest_run(step, rest), 0 if step.lead else 1
                window = (1 << left - shortest + 1) - (1 << left - longest)
                # Leave something for the next variable if possible, so that `{name}{.ext}` finds its extension.
                ends = preferred & window or possible & window
                if not ends:
                    raise _NoMatch
                length = left - ((ends & -ends).bit_length() - 1)
                found += _values(step, rest[:length])
                left -= length
        if left:
            raise _NoMatch
        return _merge(found)


class _NoMatch(Exception):
    pass


def _parse(template: str) -> list[_Step]:
    steps: list[_Step] = []
    for index, part in enumerate(re.split(r"\{([^{}]*)\}", template)):
        if index % 2 == 0:
            if "{" in part or "}" in part:
                raise DefinitionError(f"The URI template {template!r} has a brace without its partner.")
            steps += [_Step(_normalise(part))] if part else []
            continue
        operator = part[:1] if part[:1] in _OPERATORS else ""
        variables = tuple(_variable(each, template) for each in part[len(operator) :].split(","))
        first, between = _OPERATORS[operator]
        if operator not in _NAMED:
            steps += [_Step(between if at else first, (each,), operator) for at, each in enumerate(variables)]
        elif steps and steps[-1].operator in _NAMED and _OPERATORS[steps[-1].operator][1] == between:
            # Named values may come in any order, so `{?a}{&b}` is one step.
            steps[-1] = replace(steps[-1], variables=steps[-1].variables + variables)
        else:
            steps.append(_Step(first, variables, operator))
    return steps


def _variable(text: str, template: str) -> _Variable:
    found = re.fullmatch(r"([\w%]+(?:\.[\w%]+)*)(?:(\*)|:([1-9]\d{0,3}))?", text)
    if found is None:
        raise DefinitionError(
            f"The URI template {template!r} has a bad variable, {text!r}. Write {{name}}, {{+path}}, {{/parts*}}, "
            "{?a,b} or another form of RFC 6570, with letters, digits and underscores in the name."
        )
    return _Variable(found[1], bool(found[2]), int(found[3]) if found[3] else None)


def _with_stops(steps: list[_Step]) -> list[_Step]:
    """A value ends where its part of the URI does, and where a later query, parameter or fragment would begin."""
    result = []
    for index, step in enumerate(steps):
        in_query = any("?" in earlier.lead for earlier in steps[:index])
        if step.operator in ("+", "#"):
            stops = ""
        elif step.operator in ("?", "&"):
            stops = "#"
        elif in_query:
            stops = "&#"
        else:
            stops = "?#" if step.operator == "/" and step.variables[0].explode else "/?#"
        later = {each.operator for each in steps[index + 1 :]} & {*_NAMED, "#"}
        result.append(replace(step, stops=stops + "".join(sorted(later - {step.operator}))))
    return result


def _plan(steps: list[_Step], text: str) -> list[tuple[int, int]]:
    """For each step and then for the end: where it can start, and where it can either start or be skipped."""
    data = text.encode("ascii")

    @cache
    def holding(characters: str) -> int:
        return int(b"0" + data.translate(_marks(characters)), 2)

    plan = [(1, 1)]
    for step in reversed(steps):
        starts = after = plan[-1][1]
        if step.variables:
            allowed = holding(step.stops) ^ ((1 << len(data)) - 1)
            last = after & allowed
            # Adding carries each bit up through its run of allowed characters.
            starts = (((last + allowed) ^ allowed | last) & allowed) << 1 | (after if step.lead else 0)
        for character in reversed(step.lead):
            starts = (starts & holding(character)) << 1
        plan.append((starts, starts | after if step.optional else starts))
    return plan[::-1]


@cache
def _marks(characters: str) -> bytes:
    return bytes(b"01"[chr(code) in characters] for code in range(256))


def _longest_run(step: _Step, text: str) -> int:
    length = min((at for stop in step.stops if (at := text.find(stop)) >= 0), default=len(text))
    if step.operator not in _NAMED and (limit := step.variables[0].max_length):
        characters = re.match(rf"(?s:%..(?:%[89AB].)*|.){{0,{limit}}}", text)
        return min(length, characters.end() if characters else 0)
    return length


def _values(step: _Step, text: str) -> list[tuple[_Variable, str | list[str]]]:
    separator = _OPERATORS[step.operator][1]
    if step.operator in _NAMED:
        pairs = [pair.partition("=") for pair in text.split(separator) if pair]
        names = {_normalise(variable.name): variable for variable in step.variables}
        if any(name not in names for name, _, _ in pairs):
            raise _NoMatch
        given = {each: [value for name, _, value in pairs if name == known] for known, each in names.items()}
    else:
        given = {step.variables[0]: text.split(separator) if step.variables[0].explode else [text]}
    found: list[tuple[_Variable, str | list[str]]] = []
    for variable, parts in given.items():
        decoded = [unquote(part, errors="strict") for part in parts]
        if variable.explode and decoded:
            found.append((variable, decoded))
        else:
            found += [(variable, part) for part in decoded]
    return found


def _merge(found: list[tuple[_Variable, str | list[str]]]) -> Values:
    """A variable that appears twice, as in `{hash:2}/{hash}`, must agree with itself."""
    values: Values = {}
    for variable, value in sorted(found, key=lambda pair: -len(pair[1])):
        if values.setdefault(variable.name, value)[: variable.max_length] != value:
            raise _NoMatch
    return values


def _normalise(text: str) -> str:
    """Clients differ in whether they escape spaces and other scripts, and in the case of the escapes."""
    if not text.isascii() or " " in text:
        text = quote(text, safe=bytes(range(33, 127)))
    if "%" not in text:
        return text
    return re.sub(r"%(?:[a-f][0-9a-fA-F]|[0-9A-F][a-f])", lambda escape: escape[0].upper(), text)
