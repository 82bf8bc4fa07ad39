"""Strict JSON schemas for Kubernetes and KServe objects, from the wheels in $SCHEMA_WHEELS.

kubernetes-validate carries Kubernetes' own OpenAPI definitions. KServe's wheel has its definitions
only as generated classes, whose tables of fields are turned back into schemas here.
"""

import ast
import json
import os
import re
from functools import cache
from pathlib import Path
from zipfile import ZipFile

from jsonschema import Draft202012Validator

# The first release in which a preStop hook may sleep without a feature gate.
DEFINITIONS = "kubernetes_validate/kubernetes-json-schema/v1.30.0-local-strict/_definitions.json"
PLAIN_TYPES = {"str": "string", "int": "integer", "bool": "boolean", "object": "object"}


def wheel(name):
    (path,) = Path(os.environ["SCHEMA_WHEELS"]).glob(f"{name}-*.whl")
    return ZipFile(path)


def field_schema(python_type):
    if item := re.fullmatch(r"list\[(.+)\]", python_type):
        return {"type": "array", "items": field_schema(item[1])}
    if value := re.fullmatch(r"dict\(str, (.+)\)", python_type):
        return {"type": "object", "additionalProperties": field_schema(value[1])}
    if python_type in PLAIN_TYPES:
        return {"type": PLAIN_TYPES[python_type]}
    return {"$ref": f"#/$defs/{python_type}"}


def class_schema(source):
    types, names = (
        ast.literal_eval(re.search(rf"{table} = (\{{.*?\}})", source, re.DOTALL)[1])
        for table in ("openapi_types", "attribute_map")
    )
    return {
        "type": "object",
        "properties": {names[field]: field_schema(kind) for field, kind in types.items()},
        "required": [names[field] for field in re.findall(r"`(\w+)`, must not be `None`", source)],
        "additionalProperties": False,
    }


@cache
def definitions():
    """By Kubernetes' names, and by those of the generated classes, such as V1Container."""
    with wheel("kubernetes_validate") as files:
        schemas = json.loads(files.read(DEFINITIONS))["$defs"]
    for name in list(schemas):
        *_, group, version, kind = name.split(".")
        if group in ("core", "meta"):
            schemas[version.capitalize() + kind] = schemas[name]
    with wheel("kserve") as files:
        for path in files.namelist():
            if re.match(r"kserve/models/v1(alpha|beta)1_", path):
                source = files.read(path).decode()
                schemas[re.search(r"^class (\w+)", source, re.MULTILINE)[1]] = class_schema(source)
    return schemas


def violations(manifest):
    """What the schema of the manifest's apiVersion and kind has against it."""
    group, _, version = manifest["apiVersion"].rpartition("/")
    if group == "serving.kserve.io":
        name = version.capitalize() + manifest["kind"]
    else:
        name = f"io.k8s.api.{group or 'core'}.{version}.{manifest['kind']}"
    validator = Draft202012Validator({"$defs": definitions(), **definitions()[name]})
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(manifest)]
