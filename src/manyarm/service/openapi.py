"""The OpenAPI document, and a page for people, both made from the operations and their types."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import msgspec

import manyarm
from manyarm.report.parts import Page, Part, Say, Section, Table
from manyarm.report.rendering import document
from manyarm.service.messages import Failure, Id
from manyarm.service.operation import HTML, JSON, Call, Operation

_TITLE = "The manyarm decision service"
_FAILURES = {
    "400": "The request is wrong, and changed nothing. The message names the field.",
    "401": "The key is missing or wrong.",
    "403": "This key or origin may not do that.",
    "404": "There is no such bandit.",
    "413": "The body is too large.",
    "429": "Too many requests are waiting.",
    "431": "The path and headers are too large.",
    "503": "The store cannot be used. The request may have been kept: send it again with the same id.",
}


_EXAMPLES = {
    "choose": {"id": "visit-1", "context": {"age": 31, "device": "phone"}, "arms": ["sport", "tech"]},
    "reward": {"id": "visit-1", "reward": 1},
    "settings": {"holdout": 0.1},
}
_AFTER_CHOOSE = {
    name: {"operationId": name, "parameters": {"name": "$request.path.name"}, "requestBody": body}
    for name, body in {
        "reward": {"id": "$response.body#/id", "slot": 0},
        "activate": {"id": "$response.body#/id"},
        "cancel": {"id": "$response.body#/id"},
    }.items()
}


def describing(operations: Sequence[Operation], bandits: list[str]) -> list[Operation]:
    listed = [operation for operation in operations if operation.listed]
    described = functools.cache(lambda: _document(listed, bandits))

    async def openapi(call: Call) -> Any:
        return described()

    async def docs(call: Call) -> bytes:
        return document(_page(listed, described()["components"]["schemas"]), "manyarm serve").encode()

    return [Operation("GET", "/openapi.json", openapi), Operation("GET", "/docs", docs, media=HTML)]


def _document(operations: Sequence[Operation], bandits: list[str]) -> dict[str, Any]:
    types = [Failure, Id, *(kind for it in operations for kind in (it.body, it.answer) if kind is not None)]
    made, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, made, strict=True))
    parameters = {"name": {"type": "string", "enum": bandits}}
    paths = {}
    for operation in operations:
        name = operation.handler.__name__
        success: dict[str, Any] = {"description": "Done."}
        if name == "choose":
            success["links"] = _AFTER_CHOOSE
        if operation.status != 204:
            success["content"] = {
                operation.media: {"schema": schemas.get(operation.answer, {"type": "string"})}
            }
        failure = {JSON: {"schema": schemas[Failure]}}
        entry: dict[str, Any] = {
            "operationId": name,
            "summary": operation.handler.__doc__,
            "security": [] if operation.role == "anyone" else [{operation.role: []}, {}],
            "parameters": [
                {"name": part, "in": "path", "required": True, "schema": parameters.get(part, schemas[Id])}
                for part in re.findall(r"\{(\w+)\}", operation.path)
            ],
            "responses": {str(operation.status): success}
            | {status: {"description": text, "content": failure} for status, text in _FAILURES.items()},
        }
        if operation.body is not None:
            example = {"example": _EXAMPLES[name]} if name in _EXAMPLES else {}
            entry["requestBody"] = {
                "required": True,
                "content": {JSON: {"schema": schemas[operation.body]} | example},
            }
        paths[operation.path] = {operation.method.lower(): entry}
    keys = {role: {"type": "http", "scheme": "bearer"} for role in ("caller", "admin")}
    return {
        "openapi": "3.1.0",
        "info": {"title": _TITLE, "version": manyarm.__version__},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": keys},
    }


def _page(operations: Sequence[Operation], schemas: dict[str, Any]) -> Page:
    """The usual viewers load scripts from elsewhere, into a page that is given keys."""
    sections = []
    for operation in operations:
        parts: list[Part] = [Say(operation.handler.__doc__ or "")]
        if operation.role == "admin":
            parts.append(Say("It needs the key for administration.", "aside"))
        if operation.body is not None:
            schema = schemas[operation.body.__name__]
            rows = [
                (name, "yes" * (name in schema.get("required", ())), field.get("description", ""))
                for name, field in schema["properties"].items()
            ]
            parts.append(Table(["Field", "Required", "Meaning"], rows))
        if fields := getattr(operation.answer, "__struct_encode_fields__", None):
            parts.append(Say(f"The answer has {', '.join(fields)}.", "aside"))
        sections.append(Section(f"{operation.method} {operation.path}", parts))
    sections.append(Section("Failures", [Table(["Status", "Meaning"], list(_FAILURES.items()))]))
    return Page("HTTP API", _TITLE, sections, opening=[Say("/openapi.json has every type and limit.")])
