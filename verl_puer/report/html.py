"""Fills in the pages. The report and the workbench are each one file, which may run its own script and load nothing."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

SHARED_SCRIPTS = [f"report/pages/{name}.js" for name in ("differences", "components", "views")]


def application(title: str, scripts: list[str], *, connect: str = "'none'", data: object = None) -> str:
    """Return a page with the shared components, and these scripts of the package. `connect` is whom it may call."""
    package = files("verl_puer")
    style = (package / "report/pages/style.css").read_text("utf-8")
    script = "\n".join((package / path).read_text("utf-8") for path in (*SHARED_SCRIPTS, *scripts))
    style_hash, script_hash = (b64encode(sha256(text.encode()).digest()).decode() for text in (style, script))
    policy = (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; "
        f"img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
    return fragment("application", title=title, style=Markup(style), script=Markup(script), policy=policy, data=data)


def fragment(name: str, **values: Any) -> str:
    """Fill in a template. Every value is escaped."""
    return _environment().get_template(f"{name}.html").render(**values)


@cache
def _environment() -> Environment:
    loader = PackageLoader("verl_puer.report", "pages")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"number": "{:,}".format, "percent": "{:.0%}".format}
    return environment
