"""The endpoints of the REST protocol, and how names are spelled in their paths."""

from collections.abc import Mapping
from urllib.parse import quote, unquote

from floeberg.errors import InvalidArgumentError

# Templates of the path after `/v1/{prefix}/`.
NAMESPACES = "namespaces"
NAMESPACE = "namespaces/{namespace}"
PROPERTIES = f"{NAMESPACE}/properties"
REGISTER = f"{NAMESPACE}/register"
TABLES = f"{NAMESPACE}/tables"
TABLE = f"{TABLES}/{{table}}"
CREDENTIALS = f"{TABLE}/credentials"
METRICS = f"{TABLE}/metrics"
SIGN = f"{TABLE}/sign"
UNREGISTER = f"{TABLE}/unregister"
PLAN = f"{TABLE}/plan"
PLAN_BY_ID = f"{PLAN}/{{plan-id}}"
TASKS = f"{TABLE}/tasks"
RENAME = "tables/rename"
TRANSACTION = "transactions/commit"
VIEWS = f"{NAMESPACE}/views"
VIEW = f"{VIEWS}/{{view}}"
REGISTER_VIEW = f"{NAMESPACE}/register-view"
RENAME_VIEW = "views/rename"


def endpoint(method: str, template: str) -> str:
    """An endpoint as a server lists it in its configuration."""
    return f"{method} /v1/{{prefix}}/{template}"


class Paths:
    """Fills in the templates, with one catalog's prefix and namespace separator."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        prefix = settings.get("prefix", "").strip("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._separator = unquote(settings.get("namespace-separator") or "%1F")

    def joined(self, namespace: tuple[str, ...]) -> str:
        """A namespace's levels as one string, not yet escaped for a URL."""
        for level in namespace:
            if self._separator in level:
                raise InvalidArgumentError(
                    f"this catalog separates namespaces with {self._separator!r}, so {level!r} "
                    "cannot be one level"
                )
        return self._separator.join(namespace)

    def of(self, template: str, name: tuple[str, ...], plan_id: str = "") -> str:
        """The path after `/v1/`. `name` is the template's table or view, or else a namespace."""
        is_namespace = "{table}" not in template and "{view}" not in template
        namespace, last = (name, "") if is_namespace else (name[:-1], name[-1])
        segments = {"namespace": self.joined(namespace), "table": last, "view": last}
        segments["plan-id"] = plan_id
        # In a URL these would lead to another resource, however they are escaped.
        if {".", ".."} & {*segments.values()}:
            raise InvalidArgumentError("a REST catalog cannot have a name that is . or ..")
        return self._prefix + template.format(**{k: quote(v, "") for k, v in segments.items()})
