import pytest

from llmspool.tasks.response_schema import check_response_schema, compile_schema

ROOT = {"$ref": "#"}


def linked(length, link):
    parts = {str(n): link({"$ref": f"#/$defs/{n + 1}"}) for n in range(length)}
    return {"$ref": "#/$defs/0", "$defs": parts | {str(length): {"type": "integer"}}}


def nested(depth):
    return [nested(depth - 1)] if depth else "leaf"


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "nothing"}, "not a valid JSON Schema: at /type"),
        ({"description": "x" * 70_000}, "over 65,536 bytes"),
        ({"$ref": "#/$defs/gone"}, "does not hold"),
        (ROOT, "loop"),
        ({"$defs": {"a": {"anyOf": [{"not": {"$ref": "#/$defs/a"}}]}}}, "loop"),
        ({"items": {"$dynamicRef": "#a"}}, "dynamicRef"),
        ({"items": {"$id": "urn:other"}}, r"\$id"),
        (linked(40, dict), "chain"),
        (linked(14, lambda ref: {"allOf": [ref] * 4}), "multiply"),
        ({"anyOf": [{}] * 3000}, "subschemas"),
        ({"pattern": r"(a*)*\1b"}, "backreference"),
        ({"pattern": "((a{999}){999}){999}"}, "must be small"),
    ],
)
def test_schemas_that_are_refused(schema, reason):
    with pytest.raises(ValueError, match=reason):
        check_response_schema(schema)


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_no_other_document_is_read(keyword, tmp_path):
    (file := tmp_path / "other.json").write_text('{"$schema": "https://json-schema.org/draft/2020-12/schema"}')
    with pytest.raises(ValueError, match=r"its own parts|not a valid"):
        check_response_schema({keyword: file.as_uri()})


def test_a_recursive_schema_is_compiled_once():
    tree = {"type": "object", "properties": {"id": {"format": "date"}, "$ref": {}, "left": ROOT, "right": ROOT}}
    assert check_response_schema(tree) is tree
    assert compile_schema(tree) is compile_schema(dict(tree))
    assert compile_schema(tree).problems({"left": {"right": {"id": "2027-01-02"}}}) == []
    assert compile_schema(tree).problems({"left": {"id": "soon"}})[0].startswith("at /left/id: ")


def test_costly_answers_do_not_hold_the_worker():
    assert compile_schema({"pattern": "^(a+)+$"}).problems("a" * 100_000 + "b")
    forking = compile_schema({"type": "array", "anyOf": [{"items": ROOT}, {"items": ROOT, "minItems": 1}]})
    assert forking.problems(nested(60)) == ["it is too large or too deeply nested to check"]
    assert compile_schema(linked(900, lambda ref: {"items": ref})).problems(nested(60)) == []
