"""The public classes, functions and methods, read from the source as editors and doc tools do."""

from pathlib import Path

import griffe

SOURCE = Path(__file__).parents[2] / "src"
MODULES = ("", ".airflow", ".blocks", ".connectors", ".fluent", ".records", ".testing", ".types")

# These have no underscore because other parts of Clearwell call them. Users do not.
FOR_THE_ENGINE = {
    "Alert": "of recipients_in",
    "ClearwellError": "worded",
    "ClearwellOperator": "execute on_kill",
    "CKANDatastoreLoader": "target",
    "Context": "take_up defaults take_reports",
    "Endpoint": "url_below",
    "FileConnector": "address",
    "Phase": "node outputs",
    "Pipeline": "definition",
    "ReplicatedTable": "mode_for",
    "Replication": "definition swapped",
    "SFTPConnector": "address",
}
# All the methods of these classes, and of their subclasses, are the engine's, but for those named.
BUILT_IN = {
    "Column": "cast fix_value check_value",
    "Extra": "",
    "Source": "local remote s3",
    "TableExtractor": "",
    "Target": "local remote s3",
    "Contract": "",
}


def public_names():
    """Map each public name, such as `clearwell.File`, to its definition."""
    package = griffe.load("clearwell", search_paths=[SOURCE], allow_inspection=False)
    found = {}
    for path in MODULES:
        module = package[path[1:]] if path else package
        imported = [name for name, member in module.members.items() if member.is_alias]
        for name in module.exports or set(imported) - {"lazy_loader"}:
            member = module[name]
            found[f"clearwell{path}.{name}"] = member.final_target if member.is_alias else member
    return found


def public_objects():
    """Map a public name to each class, function and method, taking each definition once."""
    found = {}
    for name, definition in public_names().items():
        if not definition.is_attribute:
            found.setdefault(definition.path, (name, definition))
        for method in _methods(definition) if definition.is_class else ():
            found.setdefault(method.path, (f"{name}.{method.name}", method))
    return dict(found.values())


def _methods(kind):
    lineage = [kind, *kind.mro()]
    is_interface = ".connectors.interface." in kind.path
    only = next((BUILT_IN[each.name] for each in lineage if each.name in BUILT_IN), None)
    first_defined = {
        name: member
        for each in lineage
        for name, member in each.members.items()
        if not member.is_alias
        and member.is_function
        and not name.startswith("_")
        and name not in FOR_THE_ENGINE.get(each.name, "").split()
    }
    return [
        method
        for name, method in first_defined.items()
        if is_interface or only is None or name in only.split()
    ]


def parameters_of(definition):
    """Map the names of its parameters, with their stars, to their annotations as text."""
    stars = {griffe.ParameterKind.var_positional: "*", griffe.ParameterKind.var_keyword: "**"}
    overloads = getattr(definition, "overloads", None) if definition.is_function else None
    return {
        stars.get(parameter.kind, "") + parameter.name: str(parameter.annotation)
        for signature in overloads or [definition]
        for parameter in signature.parameters
        if parameter.name not in ("self", "cls")
    }
