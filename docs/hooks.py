"""MkDocs hooks, and a Griffe extension, that mkdocs.yml loads to build the manual."""

import html
import logging
import re
from pathlib import Path

import griffe
from latex2mathml.converter import convert
from mkdocs.structure.files import File

DOCS = Path(__file__).parent
ROOT_PAGES = {"changelog.md": "CHANGELOG.md", "contributing.md": "CONTRIBUTING.md"}
PUBLIC_NAME = re.compile(r"`(geomoe\.[\w.]+)`")
MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
UNCONVERTED = re.compile(r"\\|<mi>&</mi>")

log = logging.getLogger("mkdocs.hooks")


def public_members():
    """Return the members that reference.md lists for each public name."""
    members = {}
    for line in (DOCS / "reference.md").read_text("utf-8").splitlines():
        if line.startswith("| `geomoe."):
            names, _, listed = line.split("|")[1:-1]
            members |= dict.fromkeys(PUBLIC_NAME.findall(names), re.findall("`(.+?)`", listed))
    return members


def on_files(files, config):
    """Add the changelog and the contributing guide, which live at the repository's root."""
    for page, source in ROOT_PAGES.items():
        text = (DOCS.parent / source).read_text("utf-8").replace("](docs/", "](")
        text = text.replace(".md](CHANGELOG.md)", ".md](changelog.md)")
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown, page, config, files):
    """Link the public names to the API pages, and show only the public members on those pages."""
    if page.file.src_uri == "reference.md":
        return PUBLIC_NAME.sub(r"[\g<0>][\1]", markdown)
    for name, members in public_members().items():
        options = f"    options: {{members: {members}, inherited_members: {members}}}\n"
        markdown = markdown.replace(f"::: {name}\n", f"::: {name}\n{options}")
    return markdown


def on_page_content(content, page, config, files):
    """Render the formulas as MathML, so that the site needs no script or font from the network."""

    def mathml(match):
        display = "block" if match[1] == "div" else "inline"
        # latex2mathml knows the `aligned` environment only by its other name.
        latex = html.unescape(match[2]).replace("{aligned}", "{align*}")
        formula = convert(latex, display=display)
        if UNCONVERTED.search(formula):
            log.warning(f"{page.file.src_uri}: cannot render the formula {latex}")
        return formula

    return MATHS.sub(mathml, content)


class ExampleSections(griffe.Extension):
    """Rename each docstring's `Example:` to `Examples:`, which Griffe formats as a session."""

    def on_instance(self, *, obj, **kwargs):
        if obj.docstring:
            obj.docstring.value = re.sub("(?m)^Example:$", "Examples:", obj.docstring.value)
