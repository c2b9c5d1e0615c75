"""For plugin authors: a scaffold, conformance checks to call from pytest, and a JSON Schema of the spec."""

from hedgerow.kit.checks import check_plugin
from hedgerow.kit.scaffolding import scaffold
from hedgerow.spec.editor_schema import json_schema

__all__ = ["check_plugin", "json_schema", "scaffold"]
