"""What the charts share: colours, a style for light and dark pages, text and dots."""

from collections.abc import Iterable
from html import escape

COLOURS = ["#2f81f7", "#db6d28", "#2da44e", "#a371f7"]  # each shows on white and on black

# It brings its own background, since a page's theme need not be the browser's.
STYLE = """<style>
text { font: 13px sans-serif; fill: #1f2328 }
.page { fill: #ffffff } .band { fill: #f3f5f7 } .grid { stroke: #d1d9e0 } .even { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .page { fill: #0d1117 } .band { fill: #171c24 } .grid { stroke: #3d444d }
  .even { stroke: #e6edf3 }
}
</style>"""


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def dot(x: float, y: float, series: int, title: str) -> str:
    paint = f'fill="{COLOURS[series % len(COLOURS)]}" fill-opacity="0.8"'
    return (
        f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" {paint}><title>{escape(title)}</title></circle>'
    )


def document(width: int, height: int, parts: Iterable[str]) -> str:
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}"'
        f' height="{height}">',
        STYLE,
        f'<rect class="page" width="{width}" height="{height}" rx="6"/>',
    ]
    return "\n".join([*head, *parts, "</svg>\n"])
