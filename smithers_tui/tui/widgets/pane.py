"""What the list and the document share."""

from rich.style import Style
from textual.geometry import Region
from textual.scroll_view import ScrollView
from textual.strip import Strip

from smithers_tui.tui.themes import Palette
from smithers_tui.tui.widgets.canvas import app_of


class Pane(ScrollView, inherit_bindings=False):
    ALLOW_SELECT = False
    _easel: tuple[int, Palette, Style]

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual works out the width and the ground anew whenever it is asked, so ask once for all the lines."""
        self._easel = (self.scrollable_content_region.width, app_of(self).palette, self.rich_style)
        return super().render_lines(crop)
