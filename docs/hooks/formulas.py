"""Turns LaTeX into MathML while the site is built, so that formulas need no script and no network."""

import html
import logging
import re
from typing import Any

from latex2mathml.converter import convert

log = logging.getLogger("mkdocs.hooks.formulas")

FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content: str, *, page: Any, **_: Any) -> str:
    def as_mathml(found: re.Match[str]) -> str:
        tag, latex = found[1], html.unescape(found[2])
        mathml = convert(latex, display="block" if tag == "div" else "inline")
        # The converter passes a command that it does not know through as text.
        if "\\" in mathml:
            log.warning("%s: cannot typeset %s", page.file.src_uri, latex)
        # Browsers would set log Z as logZ.
        mathml = re.sub(r"(<mi>(?:log|ln|exp|tanh)</mi>)(?=<mi>)", r'\1<mspace width="0.17em"/>', mathml)
        return f'<{tag} class="arithmatex">{mathml}</{tag}>'

    content = FORMULA.sub(as_mathml, content)
    if "$$" in re.sub(r"<(code|pre)\b.*?</\1>", "", content, flags=re.DOTALL):
        log.warning("%s: a $$ formula needs an empty line before and after it", page.file.src_uri)
    return content
