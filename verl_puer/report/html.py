"""Fills in the pages. Each is one file, which may run its own script and load nothing."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup


def render(name: str, *, connect: str = "'none'", **values: Any) -> str:
    """Return the page `name`. Every value is escaped. `connect` is where its script may send requests."""
    pages = files("verl_puer.report") / "pages"
    style = (pages / "style.css").read_text("utf-8")
    script = "".join((pages / f"{part}.js").read_text("utf-8") for part in ("cards", name))
    style_hash, script_hash = (b64encode(sha256(text.encode()).digest()).decode() for text in (style, script))
    policy = (
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; "
        f"img-src data:; connect-src {connect}; base-uri 'none'; form-action 'none'"
    )
    loader = PackageLoader("verl_puer.report", "pages")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {"number": "{:,}".format, "percent": "{:.0%}".format}
    page = environment.get_template(f"{name}.html")
    return page.render(style=Markup(style), script=Markup(script), policy=policy, **values)
